"""Folders that are slow to build, kept under a digest of what they are built from."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def _cache() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "trimtab" / "e2e"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # its trees hold set-user-ID programs
    return folder


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder beside the cached ones, so that their files can be linked into it."""
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=_cache()) as folder:
        yield Path(folder)


def cached(name: str, inputs: object, build: Callable[[Path], object]) -> Path:
    """The folder that `build` makes at the path it is given. An interrupted build leaves nothing."""
    folder = _cache() / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    if not folder.exists():
        with scratch() as work:
            build(work / name)
            if not folder.exists():  # another run may have been faster
                (work / name).rename(folder)
    return folder
