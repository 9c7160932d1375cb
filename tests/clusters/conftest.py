import os
import platform
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def prefix(package):
    """The release's tarball, unpacked where every user can read it."""
    with tempfile.TemporaryDirectory(prefix="hbmshim-") as folder:
        subprocess.run(["tar", "-xf", package("*.tar.gz"), "--strip-components=1", "-C", folder], check=True)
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
