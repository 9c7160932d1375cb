"""Sizes, read and written as the hbmshim command does it."""

from __future__ import annotations

import numbers
import re

LARGEST = 2**64 - 1


def parse_size(size: object) -> int:
    """Takes a number of bytes, or a text such as 512M, 1.5GiB or 8 GB. All units are powers of 1024."""
    count = _count_of(size)
    if count is None or not 0 <= count <= LARGEST:
        raise ValueError(f"{size!r} is not a size; give one such as '512M' or '1.5GiB', or a number of bytes")
    return count


def _count_of(size: object) -> int | None:
    if isinstance(size, bool):
        return None
    if isinstance(size, numbers.Integral):
        return int(size)
    # 0.5 is likely meant as a share of the card, and 1.5 as GiB. 1.1 * 2**30 is a number of bytes.
    if isinstance(size, float):
        return int(size) if size == 0 or 1024 <= size <= LARGEST else None
    if not isinstance(size, str):
        return None
    match = re.fullmatch(r"(?=\.?\d)(\d*)(?:\.(\d*))?\s*(?:([kmgt])i?)?b?", size.strip().lower(), re.ASCII)
    if not match:
        return None
    whole, fraction, unit = match.groups("")
    if fraction and not unit:
        return None
    shift = 10 * ("kmgt".index(unit) + 1) if unit else 0
    return (int(whole + fraction) << shift) // int(10 ** len(fraction))


def size_text(count: int) -> str:
    if count < 1024:
        return f"{count} B"
    for power, prefix in enumerate("KMGTPE", 1):  # noqa: B007
        unit = 1 << 10 * power
        tenths = (count * 10 + unit // 2) // unit
        if tenths < 10240:
            break
    return f"{tenths // 10}.{tenths % 10} {prefix}iB"
