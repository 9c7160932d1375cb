"""Runs clang-tidy on the project's .cpp files, and through them on its headers.

Much of clang-tidy's time goes into parsing the headers of the standard library and GoogleTest, again for
each file. So the files that the build compiles as one unit are checked as one, and so are all of the
library's. Where their private names clash, the unit is split until its parts compile.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Older versions run every check on the system's headers too, which takes three times as long.
CLANG_TIDY = "clang-tidy-22"
LIBRARY = [ROOT / "hooks", ROOT / "shim", ROOT / "tracer/record"]
ONE_UNIT_TARGET = re.compile(r"CMakeFiles/(\w+)_files\.dir/")
LAYER_ROOT = re.compile(r"-I.*/layers/\w+")
LOCATION = re.compile(r"^(/[^:\n]+)(?=:\d+:\d+: )", re.MULTILINE)
COMPILE_ERROR = re.compile(r"^(?:(/[^:\n]+):\d+:\d+: )?error: .*\[clang-diagnostic-error\]$", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    files: tuple[Path, ...]
    flags: tuple[str, ...]


def flags_of(command: str) -> tuple[str, ...]:
    """The words of CMake's `c++ FLAGS -o OBJECT -c SOURCE`, less those that differ within a target."""
    words = shlex.split(command.replace(" -isystem ", " -isystem"))
    kept = [
        word
        for word in words[1 : words.index("-o")]
        if word == "-fno-access-control" or not word.startswith(("-O", "-W", "-f"))
    ]
    # The build has checked the order of the layers already. With one include root, they share units.
    return (f"-I{ROOT}", *(word for word in kept if word != f"-I{ROOT}" and not LAYER_ROOT.fullmatch(word)))


def read_units(build: Path, wanted: list[Path]) -> list[Unit]:
    """The largest first. A file that is built twice is checked once."""
    commands: dict[Path, str] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"]).resolve()
        if file.suffix != ".cpp" or file.is_relative_to(build) or not any(map(file.is_relative_to, wanted)):
            continue
        if file not in commands or ONE_UNIT_TARGET.search(entry["command"]):
            commands[file] = entry["command"]

    groups: dict[str, list[Path]] = {}
    for file, command in commands.items():
        target = ONE_UNIT_TARGET.search(command)
        in_library = any(map(file.is_relative_to, LIBRARY))
        groups.setdefault("" if in_library else target[1] if target else str(file), []).append(file)

    units = []
    for files in groups.values():
        flags = dict.fromkeys(flag for file in files for flag in flags_of(commands[file]))
        units.append(Unit(tuple(files), tuple(flags)))
    return sorted(units, key=lambda unit: -len(unit.files))


def run_tidy(unit: Unit) -> str:
    """The findings; empty if there are none."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as source:
        source.writelines(
            f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in unit.files
        )
        source.flush()
        command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", source.name, "--"]
        result = subprocess.run(
            [*command, *unit.flags, "-w", "-ferror-limit=0"], capture_output=True, text=True, errors="replace"
        )
    if result.returncode == 0:
        return ""
    findings = result.stdout or f"clang-tidy failed on {' '.join(map(str, unit.files))}\n{result.stderr}"
    # Headers are reached through links in the build folder.
    return LOCATION.sub(lambda match: str(Path(match[1]).resolve()), findings)


def split(unit: Unit, blamed: set[Path]) -> list[Unit]:
    """Sets apart the files that did not compile, or halves the unit if that tells nothing."""
    apart = tuple(file for file in unit.files if file in blamed)
    if len(apart) in (0, len(unit.files)):
        apart = unit.files[len(unit.files) // 2 :]
    rest = tuple(file for file in unit.files if file not in apart)
    return [replace(unit, files=rest), replace(unit, files=apart)]


def check(unit: Unit) -> str:
    findings = run_tidy(unit)
    blamed = {Path(file) for file in COMPILE_ERROR.findall(findings)}
    if not blamed or len(unit.files) == 1:
        return findings
    return "".join(check(part) for part in split(unit, blamed))


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs clang-tidy on the project's .cpp files.")
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="only these files and folders")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()

    units = read_units(options.build.resolve(), [path.resolve() for path in options.paths])
    if not units:
        parser.error("the build folder compiles no such .cpp file")
    failed = False
    with ThreadPoolExecutor(options.jobs) as pool:
        for findings in pool.map(check, units):
            print(findings, end="", flush=True)
            failed = failed or bool(findings)
    print(f"clang-tidy checked {sum(len(unit.files) for unit in units)} files")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
