import os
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
