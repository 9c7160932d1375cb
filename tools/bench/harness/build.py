"""Where the built files are."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
BUILD_DIR = Path(os.environ.get("BUILD_DIR") or REPOSITORY / "build").resolve()
SHIM = BUILD_DIR / "lib" / "libhbmshim.so"
TESTING_DIR = BUILD_DIR / "lib" / "testing"
COMMAND = BUILD_DIR / "bin" / "hbmshim"
CUDA_DIR = BUILD_DIR / "cuda"


def program(name: str, *arguments: object) -> list[str]:
    """The command line of one of the programs that nvcc builds."""
    return [str(CUDA_DIR / name), *map(str, arguments)]
