"""The module's functions. They check their arguments without the shim too, so a mistake shows anywhere."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from typing import TYPE_CHECKING

from hbmshim._library import call, loaded_or_warn
from hbmshim._sizes import LARGEST, parse_size

if TYPE_CHECKING:
    from collections.abc import Iterator

MAX_NAME_BYTES = 1024


@dataclasses.dataclass(frozen=True)
class Stats:
    """This process on one device. The fields are those of hbmshim_stats, in its order."""

    capacity_bytes: int
    limit_bytes: int | None
    chunk_bytes: int
    mapped_bytes: int
    live_bytes: int
    idle_bytes: int
    peak_mapped_bytes: int
    peak_live_bytes: int
    allocations: int
    growable_bytes: int
    window_bytes: int
    spilled_bytes: int
    swapped_bytes: int


def stats(device: int = 0) -> Stats | None:
    """None until CUDA is initialised, and if the shim is missing or disabled."""
    ordinal = _ordinal(device)
    if not loaded_or_warn():
        return None
    import ctypes

    words = (ctypes.c_uint64 * len(dataclasses.fields(Stats)))()
    size = ctypes.c_size_t(ctypes.sizeof(words))
    if not call("hbmshim_get_stats", ordinal, words, size, invalid=_no_such(ordinal)):
        return None
    found = Stats(*words)
    return dataclasses.replace(found, limit_bytes=None) if found.limit_bytes == LARGEST else found


def trim(keep: int | str | None = 0, *, device: int = 0) -> int:
    """Gives the pool's idle memory back to the driver, but for `keep`, and returns how many bytes that was.

    From then on the pool maps no more than `keep` ahead. None lifts that.
    """
    ordinal, keep_bytes = _ordinal(device), LARGEST if keep is None else parse_size(keep)
    if not loaded_or_warn():
        return 0
    import ctypes

    released = ctypes.c_size_t()
    arguments = (ordinal, ctypes.c_size_t(keep_bytes), ctypes.byref(released))
    call("hbmshim_trim", *arguments, invalid=_no_such(ordinal))
    return released.value


def swap_out() -> bool:
    """Moves the process's GPU memory to the host, until its next GPU call.

    False until CUDA is initialised, and if the shim is missing or disabled. Raises Error if the memory stays.
    """
    return loaded_or_warn() and call("hbmshim_swap_out")


def mark(name: str) -> None:
    """Puts an instant in the trace, if there is one."""
    encoded = _encoded(name)
    if loaded_or_warn():
        call("hbmshim_mark", encoded)


@contextlib.contextmanager
def range(name: str) -> Iterator[None]:
    """Makes a `with` block, or each call of a decorated function, a range in the trace."""
    encoded = _encoded(name)
    # One of contextlib's frames lies between this one and the caller's.
    is_pushed = loaded_or_warn(stacklevel=4) and call("hbmshim_range_push", encoded)
    try:
        yield
    finally:
        if is_pushed:
            call("hbmshim_range_pop", invalid=f"the range {name!r} must end on the thread that began it")


def _ordinal(device: int) -> int:
    try:
        ordinal = operator.index(device)
    except TypeError:
        raise TypeError(f"a device is a CUDA ordinal such as 0, not {device!r}") from None
    # ctypes would cut a larger one down to some other device's.
    if not 0 <= ordinal < 2**31:
        raise ValueError(_no_such(ordinal))
    return ordinal


def _no_such(ordinal: int) -> str:
    return f"there is no CUDA device {ordinal}"


def _encoded(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"a name is a str, not {name!r}")
    encoded = name.encode(errors="backslashreplace")
    if b"\0" in encoded:
        raise ValueError(f"a name cannot hold a NUL character: {name!r}")
    if len(encoded) > MAX_NAME_BYTES:
        raise ValueError(f"a name has at most {MAX_NAME_BYTES} bytes, and this one has {len(encoded)}")
    return encoded
