import os
import platform
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def prefix():
    """An installation that every user can read."""
    with tempfile.TemporaryDirectory(prefix="hbmshim-") as folder:
        subprocess.run(
            ["cmake", "--install", os.environ["BUILD_DIR"], "--prefix", folder],
            check=True,
            stdout=subprocess.DEVNULL,
            umask=0o022,
        )
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def package():
    """Finds the newest of what ./dev package has made for this machine."""

    def find(pattern):
        found = Path(os.environ["BUILD_DIR"], "packages").glob(pattern)
        other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
        return max((path for path in found if other not in path.name), key=lambda path: path.stat().st_mtime)

    return find
