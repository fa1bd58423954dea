"""What a process holds while the daemon is at rest, and whether that is creeping up."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

Reading = dict[str, float]

# Allocators, caches and the threads of gRPC wander by this much.
SLACK = {"MiB": 4, "files": 0, "mappings": 64, "threads": 4}


def open_files(process: Path) -> Iterator[str]:
    for link in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            yield str(link.readlink())


def read_gauges(pid: int) -> Reading:
    """Idle regions are left out, up to the number that the daemon and a worker keep for use again."""
    process = Path(f"/proc/{pid}")
    status = dict(re.findall(r"^(\w+):\s+(\d+)", (process / "status").read_text(), re.MULTILINE))

    def count(lines: Sequence[str], kept_regions: int) -> int:
        return len(lines) - min(kept_regions, sum("memfd:tensors" in line for line in lines))

    return {
        "MiB": round(int(status["RssAnon"]) / 1024, 1),
        "files": count(list(open_files(process)), 32),
        "mappings": count((process / "maps").read_text().splitlines(), 64),
        "threads": int(status["Threads"]),
    }


def growth(readings: Sequence[Reading], gauges: Sequence[str]) -> Iterator[str]:
    """The first third of the readings saw the caches fill, so this compares the other two."""
    third = len(readings) // 3
    for gauge in gauges:
        before = median(reading[gauge] for reading in readings[third:-third])
        after = median(reading[gauge] for reading in readings[-third:])
        if after > before + SLACK[gauge]:
            yield f"grew from {before:g} to {after:g} {gauge}"
