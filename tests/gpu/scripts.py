"""The Python programs in workloads/, and what they need."""

import importlib.util
import sys
from pathlib import Path

import pytest

WORKLOADS = Path(__file__).resolve().parent / "workloads"

# Generous, because the first import of a framework reads gigabytes from a cold disk.
PYTHON_SECONDS = 120


def script(name: str, *arguments: str) -> list[str]:
    return [sys.executable, str(WORKLOADS / name), *arguments]


def is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ModuleNotFoundError:  # its parent is missing
        return False


def needs_package(package: str) -> pytest.MarkDecorator:
    return pytest.mark.skipif(not is_installed(package), reason=f"needs the Python package {package}")
