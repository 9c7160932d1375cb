"""Real UCX on the simulator sees what it sees without the shim. ./dev test installs it into .deps/ucx."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["BUILD_DIR"])
VERSIONS = sorted((HERE.parents[1] / ".deps/ucx").iterdir())
SHIM = {"LD_PRELOAD": str(BUILD / "lib/libhbmshim.so"), "HBMSHIM_LOG": "info"}
SETTINGS = {
    "default": {},
    "limit": {"HBMSHIM_LIMIT": "1G", "HBMSHIM_FREE": "ordered"},
    "no pool": {"HBMSHIM_POOL": "off"},
    "disabled": {"HBMSHIM_DISABLE": "1"},
}


def observe(arguments, variables):
    with tempfile.TemporaryDirectory(prefix="hbmshim-test-") as folder:
        environment = {
            "LD_LIBRARY_PATH": str(BUILD / "sim"),
            "HBMSHIM_RUNTIME_DIR": folder,
            "UCX_TLS": "self",
            "UCX_MODULES": "cuda",
            **variables,
        }
        line = [sys.executable, "-B", HERE / "client.py", *arguments]
        result = subprocess.run(line, env=environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "warning" not in result.stderr, result.stderr
    served = sum(map(int, re.findall(r"served (\d+) allocations from the pool", result.stderr)))
    return json.loads(result.stdout.splitlines()[-1]), served


class Ucx(unittest.TestCase):
    def test_sees_each_allocation_and_free(self):
        self.assertGreaterEqual(len(VERSIONS), 2)
        for arguments in itertools.product(VERSIONS, ("local", "global"), ("early", "late")):
            truth, _ = observe(arguments, {})
            self.assertTrue(truth["listens"], arguments)
            for block in truth["blocks"]:
                self.assertEqual([event[0] for event in block["events"]], ["alloc", "free"], arguments)
                self.assertTrue(block["known"], arguments)
            for name, settings in SETTINGS.items():
                with self.subTest(arguments=arguments, settings=name):
                    seen, served = observe(arguments, SHIM | settings)
                    self.assertEqual(seen, truth)
                    self.assertEqual(served >= len(truth["blocks"]), name in ("default", "limit"))

    def test_finds_a_hook_for_each_function_that_it_patches(self):
        """Whether it can patch one of the driver's own depends on how far apart they are loaded."""
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", SHIM["LD_PRELOAD"]], text=True)
        for version in VERSIONS:
            module = next(version.rglob("libucm_cuda.so*")).read_bytes()
            patched = {name.decode() for name in re.findall(rb"ucm_override_(cu[A-Z]\w+)", module)}
            self.assertIn("cuMemAlloc_v2", patched)
            no_driver_has = {"cuMemFreeHost_v2"}
            self.assertEqual(patched - no_driver_has - set(symbols.split()), set(), version)


if __name__ == "__main__":
    unittest.main()
