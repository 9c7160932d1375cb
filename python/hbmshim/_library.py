"""Calls the functions of hbmshim.h in the preloaded library.

ctypes is imported at the first call. pytest imports this package in every run, and some Pythons lack it.
"""

from __future__ import annotations

import functools
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ctypes

# Of hbmshim_status.
SUCCESS = 0
NOT_LOADED = 1
NOT_ACTIVE = 2
INVALID_ARGUMENT = 3

_has_warned = False


class Error(RuntimeError):
    """The library could not do what was asked. `status` is a code of hbmshim.h."""

    def __init__(self, message: str, status: int) -> None:
        # Both are in `args`, so that the error can be pickled on its way out of a worker process.
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class NotLoadedWarning(UserWarning):
    """The program runs without the shim, so calls of this module do nothing."""


@functools.lru_cache(maxsize=1)
def _library() -> ctypes.CDLL | None:
    import ctypes

    # Only a preload can intercept CUDA, so the library is never opened from here.
    process = ctypes.CDLL(None)
    if not hasattr(process, "hbmshim_api_version"):
        return None
    process.hbmshim_status_string.restype = ctypes.c_char_p
    return process


def loaded() -> bool:
    """Whether this process runs under the shim. It never warns."""
    return _library() is not None


def loaded_or_warn(stacklevel: int = 3) -> bool:
    """The warning is given once, and by default names the caller of the function that asks."""
    global _has_warned
    if not loaded() and not _has_warned:
        _has_warned = True
        warnings.warn(
            "hbmshim is not loaded, so calls of its module do nothing. "
            "Start the program with: hbmshim run -- python ...",
            NotLoadedWarning,
            stacklevel=stacklevel,
        )
    return loaded()


def call(name: str, *arguments: object, invalid: str = "") -> bool:
    """False if the shim is not at work. `invalid` says what an invalid argument means for this function."""
    library = _library()
    if library is None:
        return False
    if not hasattr(library, name):
        raise Error(f"the preloaded libhbmshim.so is older than this module, and lacks {name}", NOT_LOADED)
    status: int = getattr(library, name)(*arguments)
    if status in (SUCCESS, NOT_ACTIVE):
        return status == SUCCESS
    if status == INVALID_ARGUMENT and invalid:
        raise Error(invalid, status)
    raise Error(f"{library.hbmshim_status_string(status).decode()}; hbmshim's log names the cause", status)
