"""Lays the package and the built files out as pip does, in a prefix whose bin is not on the PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
BUILD = Path(os.environ.get("BUILD_DIR") or HERE.parents[1] / "build")


class Machine:
    def __init__(self, prefix, folder):
        self.command = prefix / "bin/hbmshim"
        self.folder = folder
        self.environment = {
            "PATH": os.devnull,
            "HOME": str(folder),
            "PYTHONPATH": str(prefix / "lib/python/site-packages"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "LD_LIBRARY_PATH": str(BUILD / "sim"),
            "CUDASIM_DEVICES": "1G",
            "CUDASIM_STATE": str(folder / "cards"),
            "HBMSHIM_RUNTIME_DIR": str(folder / "run"),
        }

    def run(self, *words, status=0, **variables):
        done = subprocess.run(
            [str(word) for word in words],
            env={**self.environment, **variables},
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def python(self, *words, shim=None, **others):
        """`shim` has the options of `hbmshim run`. With None, Python runs without it."""
        launcher = [] if shim is None else [self.command, "run", *shim, "--"]
        return self.run(*launcher, sys.executable, *words, **others)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    packages = prefix / "lib/python/site-packages"
    shutil.copytree(HERE.parents[1] / "python/hbmshim", packages / "hbmshim")
    shutil.copy(HERE / "programs/card.py", packages)
    (prefix / "bin").mkdir()
    shutil.copy(BUILD / "bin/hbmshim", prefix / "bin")
    shutil.copy(BUILD / "lib/libhbmshim.so", prefix / "lib")
    metadata = packages / "hbmshim-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: hbmshim\nVersion: 0\n")
    (metadata / "RECORD").write_text("../../../bin/hbmshim,,\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\nhbmshim = hbmshim.pytest_plugin\n")
    return prefix


@pytest.fixture(scope="session")
def new_machine(prefix, tmp_path_factory):
    return lambda: Machine(prefix, tmp_path_factory.mktemp("home"))


@pytest.fixture
def machine(new_machine):
    return new_machine()
