"""Statistics, marks, ranges, trim and swap for a program that runs under `hbmshim run`.

Without the shim, the first call gives a NotLoadedWarning, and every call does nothing.
"""

from hbmshim._api import Stats, mark, stats, swap_out, trim
from hbmshim._api import range as range
from hbmshim._library import Error, NotLoadedWarning, loaded

# `range` is left out, so that `from hbmshim import *` does not hide the built-in.
__all__ = ["Error", "NotLoadedWarning", "Stats", "loaded", "mark", "stats", "swap_out", "trim"]
