"""The command and the library still have all that a release had. BUILD_DIR names the build.

data/ holds a trace with every record of format version 1, written from docs/reference/trace-format.md and not
by the library, and what the commands printed. Those files are never made anew; a new key is added to them.
"""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import names

BUILD = Path(os.environ["BUILD_DIR"])
DATA = Path(__file__).resolve().parent / "data"
SOURCE = DATA.parents[2]
EVERY_RECORD = DATA / "every_record.hbmtrace"
RECORDED = SOURCE / "tests/trace/data/version1.hbmtrace"

# Texts for people, and a path.
WORDING = {"site", "python_missing", "warnings", "caveat", "call", "evidence", "remedy", "trace", "text"}


def leaves(value, path=()):
    if isinstance(value, (dict, list)) and value:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def keys_of(document):
    paths = ([key for key in path if isinstance(key, str)] for path, _ in leaves(document))
    return {".".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}


def stored(name):
    return json.loads((DATA / f"{name}.json").read_text())


def variable_of(key):
    return f"HBMSHIM_{key.upper()}"


def option_of(key):
    return "--" + key.replace("_", "-")


class PromiseCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="hbmshim-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.environment = {
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": str(BUILD / "sim"),
            "HBMSHIM_RUNTIME_DIR": str(self.folder / "run"),
        }

    def call(self, *words, status=0, **variables):
        done = subprocess.run(
            [BUILD / "bin/hbmshim", *words],
            env=self.environment | variables,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        self.assertEqual(done.returncode, status, f"{words}: {done.stderr}")
        return done

    def assert_same_names(self, present, promised):
        self.assertEqual(sorted(set(promised) - set(present)), [], "promised, and gone")
        self.assertEqual(sorted(set(present) - set(promised)), [], "new: add it under tests/promise")


class Names(PromiseCase):
    def test_commands_and_their_options(self):
        overview = self.call("--help").stdout.split("Subcommands:")[1]
        self.assert_same_names(re.findall(r"^  ([a-z-]+)  ", overview, re.MULTILINE), names.COMMANDS)
        self.assertRegex(self.call("--version").stdout, r"^hbmshim \d+\.\d+\.\d+\n$")
        for command, options in names.COMMANDS.items():
            with self.subTest(command):
                text = self.call(command, "-h").stdout
                terms = re.findall(r"^  (?:(-[a-z]), ?)?(--[a-z-]+)", text, re.MULTILINE)
                listed = [name for term in terms for name in term if name]
                self.assert_same_names(listed, ["-h", "--help", *options.split()])

    def test_each_form_of_each_setting_as_an_option_a_variable_and_a_key(self):
        file = self.folder / "job.conf"
        others = {**names.SETTINGS, "config": [str(file)]}
        # It would silence the mistakes of the others.
        for settings in ({"disable": others.pop("disable")}, others):
            for turn in range(max(map(len, settings.values()))):
                chosen = {key: values[turn % len(values)] for key, values in settings.items()}
                variables = {variable_of(key): value for key, value in chosen.items()}
                file.write_text("".join(f"{key} = {chosen[key]}\n" for key in chosen if key != "config"))
                with self.subTest(chosen):
                    options = [f"{option_of(key)}={value}" for key, value in chosen.items()]
                    done = self.call("run", *options, "--", "printenv", *variables)
                    self.assertEqual((done.stdout.split(), done.stderr), (list(chosen.values()), ""))
                    done = self.call("run", "--", "true", **{"HBMSHIM_CONFIG": str(file), **variables})
                    self.assertEqual(done.stderr, "")

    def test_the_limits_of_hami_are_read(self):
        for variable in names.HAMI_LIMITS:
            self.assertEqual(self.call("run", "--", "true", **{variable: "4096m"}).stderr, "")
            self.assertIn(variable, self.call("run", "--", "true", status=125, **{variable: "x"}).stderr)

    def test_functions(self):
        exports = subprocess.check_output(
            ["nm", "-D", "--defined-only", BUILD / "lib/libhbmshim.so"], text=True
        )
        self.assert_same_names(re.findall(r" T (hbmshim_\w+)", exports), names.FUNCTIONS)

    def test_the_manual_has_them_all(self):
        manual = "".join(page.read_text() for page in (SOURCE / "docs").rglob("*.md"))
        keys = set().union(*(keys_of(stored(file.stem)) for file in DATA.glob("*.json")))
        promised = {
            *(option for options in names.COMMANDS.values() for option in options.split()),
            *map(variable_of, names.SETTINGS),
            *(part for key in keys for part in key.split(".")),
            *names.FORMATS,
            *names.MEASURES,
            *names.FUNCTIONS,
        }
        self.assertEqual(sorted(promised - set(re.findall(r"[\w-]+", manual))), [])


class Outputs(PromiseCase):
    def compare(self, name, *arguments, values, file=None):
        """With `values`, all but the wording must be the same. Without, only the types."""
        expected, printed = stored(file or name), json.loads(self.call(name, "--json", *arguments).stdout)
        promised = set().union(*(keys_of(stored(one.stem)) for one in DATA.glob(f"{name}*.json")))
        self.assert_same_names(keys_of(printed), keys_of(expected) | promised & keys_of(printed))
        self.assertEqual(printed["version"], 1)
        found = dict(leaves(printed))
        for path, value in leaves(expected):
            if values and WORDING.isdisjoint(path):
                self.assertEqual((path, repr(found.get(path))), (path, repr(value)))
            elif value is not None and found.get(path) is not None:
                self.assertIs(type(found[path]), type(value), path)

    def test_report(self):
        self.compare("report", EVERY_RECORD, values=True)

    def test_report_of_tensors_in_a_trace_of_version_2(self):
        self.compare("report", DATA / "tensors_thinned.hbmtrace", values=True, file="report_of_tensors")

    def test_report_since_a_mark(self):
        trace = DATA / "tensors_thinned.hbmtrace"
        self.compare("report", trace, "--since=start", values=True, file="report_since")

    def test_diff(self):
        self.compare("diff", RECORDED, EVERY_RECORD, values=True)

    def test_status(self):
        options = ["--group=job", "--limit=1G", "--uvm", f"--cupti={BUILD}/sim/libcupti.so.13"]
        with subprocess.Popen(
            [BUILD / "bin/hbmshim", "run", *options, "--", BUILD / "tests/preload/preload_puppet"],
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as job:
            print("start", file=job.stdin, flush=True)
            self.assertEqual(job.stdout.readline(), "0\n")
            self.compare("status", values=False)

    def test_doctor(self):
        self.compare("doctor", "--root", self.folder, values=False)

    def test_traces_of_version_1_open_in_every_command(self):
        for trace in (RECORDED, EVERY_RECORD):
            self.call("report", trace, "--html", self.folder / "page.html")
            self.call("report", trace, "--fail-on-leak", status=1)
            for kind in names.FORMATS:
                self.assertTrue(self.call("export", trace, "--format", kind).stdout, kind)
        for measure in names.MEASURES:
            self.assertTrue(self.call("export", EVERY_RECORD, "-f", "folded", "--measure", measure).stdout)


if __name__ == "__main__":
    unittest.main()
