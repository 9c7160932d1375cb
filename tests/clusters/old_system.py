"""A root with an old glibc and its loader, Python, a shell and coreutils, and no compiler or libdw."""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["BUILD_DIR"])
SOURCE = Path(__file__).resolve().parents[2]
SYSTEMS = SOURCE / ".deps/old-systems"
PROGRAMS = SYSTEMS / "programs"


class OldSystem:
    def __init__(self, version):
        if not (SYSTEMS / "recipe").exists():
            pytest.skip("the old systems come from conda-forge, and there was no micromamba")
        self.version = version
        libraries = SYSTEMS / version / "x86_64-conda-linux-gnu/sysroot/lib64"
        self.root = ["bwrap", "--die-with-parent", "--unshare-net", "--clearenv", "--setenv", "PATH", "/bin"]
        self.root += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--chmod", "1777", "/tmp"]
        self.root += ["--ro-bind", libraries, "/lib64", "--ro-bind", "/etc/passwd", "/etc/passwd"]
        self.root += ["--ro-bind", PROGRAMS, PROGRAMS, "--symlink", PROGRAMS / "bin", "/bin"]
        self.root += ["--symlink", "/bin", "/usr/bin"]
        # The simulator and the tests need these. The product does not.
        for name in ("libstdc++.so.6", "libgcc_s.so.1"):
            self.root += ["--symlink", PROGRAMS / "lib" / name, f"/usr/lib64/{name}"]

    def start(self, command, showing, **variables):
        """`showing` has bwrap's options for what else is to be seen there."""
        assignments = [f"{name}={value}" for name, value in variables.items()]
        return subprocess.run(
            [*self.root, *showing, "env", *assignments, *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=60,
        )
