"""Settings for the mock CUDA libraries of tests/mock_cuda, and what they saw."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from harness.daemon import BUILD

LIBRARIES = BUILD / "mock_cuda"


@dataclass(frozen=True)
class Card:
    """A `flaw` is one of those that docs/development.md lists."""

    architecture: int = 90
    mebibytes: int = 1024
    flaw: str = ""


def card_uuid(index: int) -> str:
    return "GPU-" + "-".join(f"{0xA0 + index:x}" * length for length in (4, 2, 2, 2, 6))


class MockCuda:
    """Give `environment` to a daemon. `cards` are in PCI order, and the driver numbers them the other way.

    A version is as CUDA has it: 12040 for 12.4. `without` hides libraries, such as "cuda", "nvrtc" and
    "cublasLt": the real ones too.
    """

    def __init__(
        self,
        folder: Path,
        cards: Collection[Card] = (Card(),),
        *,
        driver_version: int = 13000,
        nvrtc_version: int = 13000,
        init_result: int = 0,
        without: Collection[str] = (),
    ) -> None:
        if not (LIBRARIES / "libcuda.so.1").exists():
            raise FileNotFoundError(f"{LIBRARIES} is not built: run `make mock-cuda`")
        folder.mkdir(parents=True, exist_ok=True)
        self._journal, self._trip = folder / "journal", folder / "trip"
        search = [str(LIBRARIES), os.environ.get("LD_LIBRARY_PATH")]
        self.environment = {
            "LD_LIBRARY_PATH": ":".join(filter(None, search)),
            "MOCK_CUDA_CARDS": ",".join(f"{c.architecture}:{c.mebibytes}:{c.flaw}" for c in cards),
            "MOCK_CUDA_DRIVER_VERSION": str(driver_version),
            "MOCK_CUDA_NVRTC_VERSION": str(nvrtc_version),
            "MOCK_CUDA_INIT_RESULT": str(init_result),
            "MOCK_CUDA_JOURNAL": str(self._journal),
            "MOCK_CUDA_TRIP": str(self._trip),
            "MOCK_CUDA_CACHE": str(LIBRARIES / "cache"),
        }
        if without:
            self.environment["LD_AUDIT"] = str(LIBRARIES / "hide.so")
            self.environment["MOCK_CUDA_WITHOUT"] = " ".join(f"lib{name}." for name in without)

    def trip(self) -> None:
        """Makes the next kernel, on whichever card, meet an illegal address."""
        self._trip.touch()

    def _entries(self, kind: str) -> list[str]:
        lines = self._journal.read_text().splitlines() if self._journal.exists() else []
        return [line.removeprefix(f"{kind} ") for line in lines if line.startswith(f"{kind} ")]

    def count(self, kind: str, card: int = 0) -> int:
        """A card's calls of one kind: "launch", "gemm", "load", "allocate" or "pageable_copy"."""
        return self._entries(kind).count(str(card))

    @property
    def complaints(self) -> list[str]:
        """Each broken rule and each leak so far."""
        return self._entries("complaint")
