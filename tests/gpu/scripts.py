"""The Python programs in workloads/, and what they need."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import pytest
from harness.contender import Contender
from harness.process import Process

WORKLOADS = Path(__file__).resolve().parent / "workloads"

# Generous, because the first import of a framework reads gigabytes from a cold disk.
PYTHON_SECONDS = 120


def script(name: str, *arguments: str) -> list[str]:
    return [sys.executable, str(WORKLOADS / name), *arguments]


@contextlib.contextmanager
def importing(launches: Mapping[str, tuple[list[str], Contender]]) -> Iterator[dict[str, Process]]:
    """Starts scripts that pause before they initialise CUDA, so that they import while other tests run."""
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(Process(*launch)) for name, launch in launches.items()}


def is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ModuleNotFoundError:  # its parent is missing
        return False


def needs_package(package: str) -> pytest.MarkDecorator:
    return pytest.mark.skipif(not is_installed(package), reason=f"needs the Python package {package}")
