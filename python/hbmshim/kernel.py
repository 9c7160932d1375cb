"""Adds a Jupyter kernel that runs this Python under hbmshim."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from hbmshim._command import find_command

PREFIX = "HBMSHIM_"
PRINT_ENVIRONMENT = "import json, os; print(json.dumps(dict(os.environ)))"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m hbmshim.kernel",
        description=__doc__,
        epilog="Every other option of `hbmshim run` works too, such as --swap-after 10m.",
        allow_abbrev=False,
    )
    parser.add_argument("--limit", metavar="AMOUNT", help="each notebook's GPU memory, such as 20G or 25%%")
    parser.add_argument("--swap", metavar="SIZE", help="host memory to which an idle notebook may move")
    parser.add_argument("--name", default="hbmshim", help="a kernel of this name is replaced (%(default)s)")
    parser.add_argument("--display-name", metavar="TEXT", help="what Jupyter shows in its menu")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="add it for this user, which is the default")
    place.add_argument(
        "--sys-prefix", dest="prefix", action="store_const", const=sys.prefix, help="for this environment"
    )
    place.add_argument(
        "--prefix", metavar="FOLDER", help="for the Jupyter there; /usr/local is for all users"
    )
    return parser


def _joined(words: list[str], parser: argparse.ArgumentParser) -> list[str]:
    """Makes `--option=value` of each pair. `hbmshim run` would run a stray word as the program."""
    options: list[str] = []
    for word in words:
        if word.startswith("--") and word != "--":
            options.append(word)
        elif options and "=" not in options[-1] and word != "--":
            options[-1] += f"={word}"
        else:
            parser.error(f"{word!r} is neither an option nor the value of one")
    return options


def _checked_settings(command: Path, options: list[str]) -> dict[str, str]:
    """Has the command read the options now, as a kernel that cannot start says little about why.

    Its answer has absolute paths, which the kernel needs: it starts in each notebook's own folder.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    done = subprocess.run(
        [str(command), "run", *options, "--", sys.executable, "-I", "-S", "-c", PRINT_ENVIRONMENT],
        env=environment,
        stdout=subprocess.PIPE,
        check=False,
    )
    if done.returncode != 0:
        sys.exit(done.returncode)
    return {
        name[len(PREFIX) :].lower().replace("_", "-"): value
        for name, value in sorted(json.loads(done.stdout).items())
        if name.startswith(PREFIX) and name != "HBMSHIM_JOB"
    }


def _install(launcher: list[str], name: str, display_name: str, prefix: str | None) -> str:
    from ipykernel.kernelspec import get_kernel_dict, write_kernel_spec
    from jupyter_client.kernelspec import KernelSpecManager

    # `hbmshim run` becomes the kernel, so Jupyter's interrupts and restarts reach that as usual.
    overrides = {"argv": [*launcher, *get_kernel_dict()["argv"]], "display_name": display_name}
    with tempfile.TemporaryDirectory() as folder:
        draft = write_kernel_spec(Path(folder) / "kernel", overrides)
        return KernelSpecManager().install_kernel_spec(draft, name, user=not prefix, prefix=prefix)


def main() -> None:
    parser = _parser()
    request, others = parser.parse_known_args()
    options = _joined(others, parser)
    # Jupyter accepts `..`, and would then replace its whole data folder.
    if not request.name.strip("."):
        parser.error(f"{request.name!r} cannot be the name of a kernel")
    for name in ("limit", "swap"):
        if getattr(request, name) is not None:
            options.append(f"--{name}={getattr(request, name)}")

    try:
        command = find_command()
        settings = _checked_settings(command, options)
        launcher = [str(command), "run", *(f"--{name}={value}" for name, value in settings.items()), "--"]
        shown = ["hbmshim", *(f"{name} {settings[name]}" for name in ("limit", "swap") if name in settings)]
        display_name = request.display_name or f"Python 3 ({', '.join(shown)})"
        folder = _install(launcher, request.name, display_name, request.prefix)
    except ImportError as error:
        sys.exit(f"hbmshim: error: {error}. Run: {shlex.quote(sys.executable)} -m pip install ipykernel")
    except (OSError, ValueError) as error:
        sys.exit(f"hbmshim: error: {error}")
    print(f"Added the kernel '{display_name}' in {folder}")


if __name__ == "__main__":
    main()
