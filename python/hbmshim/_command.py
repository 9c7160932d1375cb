"""Finds the native hbmshim command, which need not be on the PATH."""

from __future__ import annotations

import os
import shutil
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator


def find_command() -> Path:
    """An absolute path. Raises FileNotFoundError."""
    for path in _candidates():
        if path.is_file() and os.access(path, os.X_OK):
            return path
    raise FileNotFoundError(
        "the hbmshim command was not found: it is not installed with this package, nor on the PATH"
    )


def _candidates() -> Iterator[Path]:
    # The preloaded library's own command comes first, since an older one may not read its traces.
    library = _preloaded_library()
    if library is not None:
        yield library.parent.parent / "bin/hbmshim"
        yield library.parent / "hbmshim"
    try:
        files = metadata.files("hbmshim") or []
    except metadata.PackageNotFoundError:
        files = []
    yield from (Path(file.locate()).resolve() for file in files if file.parts[-2:] == ("bin", "hbmshim"))
    # `pip install --target` puts it here, and records another place.
    yield Path(__file__).resolve().parent.parent / "bin/hbmshim"
    found = shutil.which("hbmshim")
    if found is not None:
        yield Path(found).absolute()


def _preloaded_library() -> Path | None:
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        if line.endswith("/libhbmshim.so"):
            return Path(line[line.index("/") :])
    return None
