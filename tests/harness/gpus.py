"""What stands in for a GPU in the tests: PoCL, Oclgrind, and the mock CUDA driver."""

from pathlib import Path

from harness.mock_cuda import MockCuda

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
BACKENDS = {"opencl": "opencl", "oclgrind": "opencl", "mock": "cuda"}


def gpu_environment(stand_in: str, folder: Path) -> dict[str, str]:
    """Makes the stand-in its back end's first device. Oclgrind reports to `oclgrind.log` in the folder."""
    if stand_in == "mock":
        return MockCuda(folder).environment
    if stand_in == "opencl":
        return {}
    (folder / "oclgrind.icd").write_text(f"{OCLGRIND}\n")
    return {
        "OCL_ICD_VENDORS": str(folder),
        # The optimiser makes calls, such as llvm.abs, that Oclgrind cannot run.
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_LOG": str(folder / "oclgrind.log"),
    }
