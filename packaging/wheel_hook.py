"""Hatchling's hook that puts an installation into the wheel.

The command and the library keep their places under the environment's prefix, where they find each other. So
the `hbmshim` on the PATH is the command itself, and no Python starts before a job.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ELF_MACHINES = {62: "x86_64", 183: "aarch64"}


def architecture_of(binary: Path) -> str:
    return ELF_MACHINES[int.from_bytes(binary.read_bytes()[18:20], "little")]


class InstallationHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="hbmshim-wheel-")
        prefix = Path(self.folder.name)
        # pip isolates this process through PYTHONPATH, which would hide ./dev's own Python tools from it.
        environment = {
            name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "DESTDIR")
        }
        subprocess.run([Path(self.root, "dev"), "install", prefix], env=environment, check=True)

        command = prefix / "bin/hbmshim"
        build_data["shared_scripts"] = {str(command): command.name}
        build_data["shared_data"] = {str(prefix / name): name for name in ("include", "lib", "share")}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-linux_{architecture_of(command)}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
