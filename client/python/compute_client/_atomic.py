"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def _draft_for(target: Path) -> Path:
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {target}: it is not a regular file")
    return target.with_name(f".draft-{secrets.token_hex(8)}")


def check_writable(path: Path) -> None:
    """Fails now if writing it would fail later, short of a full disk."""
    draft = _draft_for(path.resolve())
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    draft.unlink()


def write_atomically(path: Path, pieces: Iterable[bytes]) -> None:
    """It is on the disk when this returns. A link is followed, and an earlier file's mode is kept."""
    target = path.resolve()
    draft = _draft_for(target)
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # not every file system can
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
