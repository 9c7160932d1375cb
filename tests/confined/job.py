"""A job of puppets on the simulator, and a tour through the pool, the quota, the trace, IPC and spill."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD_DIR"])
MIB = 1 << 20
OUT_OF_MEMORY = 2


class Puppet:
    """tests/preload/programs/puppet.cpp lists the commands."""

    def __init__(self, environment, inherited=(), launcher=(), build=BUILD):
        self.process = subprocess.Popen(
            [*launcher, build / "tests/preload/preload_puppet"],
            env=environment if launcher else environment | {"LD_PRELOAD": str(build / "lib/libhbmshim.so")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            pass_fds=inherited,
        )

    def attempt(self, *words):
        """The CUresult, and then the results."""
        print(*words, file=self.process.stdin, flush=True)
        return [int(word) for word in self.process.stdout.readline().split()]

    def run(self, *words):
        reply = self.attempt(*words)
        assert reply[:1] == [0], f"{words} gave {reply}: {self.end()}"
        return reply[1] if len(reply) == 2 else reply[1:]

    def new_block(self, size):
        block = self.run("allocate", size)
        self.run("stamp", block, size, 1)
        return block

    def sees(self, owner, block, size):
        view = self.run("open", *owner.run("export", block))
        right = self.run("has_stamp", view, size, 1)
        self.run("close", view)
        return right

    def end(self):
        """What it has logged."""
        return self.process.communicate(timeout=30)[1]

    def kill(self):
        if self.process.returncode is None:
            self.process.kill()
            self.end()


class JobTest(unittest.TestCase):
    inherited = ()  # descriptors that each puppet starts with

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="hbmshim-confined-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(Path.home()),
            "TMPDIR": tempfile.gettempdir(),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "TSAN_OPTIONS": "atexit_sleep_ms=0",
            "LD_LIBRARY_PATH": str(BUILD / "sim"),
            "CUDASIM_DEVICES": "4G",
            "CUDASIM_STATE": str(self.folder / "cards"),
            "HBMSHIM_POOL": "grow",
            "HBMSHIM_LIMIT": "512M",
            "HBMSHIM_GROUP": "job",
            "HBMSHIM_SPILL": "128M",
            "HBMSHIM_TRACE": str(self.folder / "traces"),
            "HBMSHIM_RUNTIME_DIR": str(self.folder / "run"),
        }

    def puppet(self, start=True, **changes):
        puppet = Puppet(self.environment | changes, self.inherited)
        self.addCleanup(puppet.kill)
        if start:
            puppet.run("start")
        return puppet

    def command(self, *words):
        line = [BUILD / "bin/hbmshim", *words]
        result = subprocess.run(line, env=self.environment, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def device(self):
        (group,) = json.loads(self.command("status", "--json"))["groups"]
        return group["devices"][0]

    def tour(self, spills=True, prepare=lambda puppet: None):
        """Returns what the first of its two processes has logged."""
        owner, reader = self.puppet(), self.puppet()
        pooled = owner.new_block(320 * MIB)
        reader.new_block(MIB)
        self.assertTrue(owner.run("in_pool", pooled))
        prepare(owner)
        prepare(reader)
        self.assertTrue(reader.sees(owner, pooled, 320 * MIB))

        self.assertEqual(owner.attempt("allocate", 300 * MIB), [OUT_OF_MEMORY])
        if spills:
            self.assertTrue(reader.sees(owner, owner.new_block(128 * MIB), 128 * MIB))
        else:
            self.assertEqual(owner.attempt("allocate", 128 * MIB), [OUT_OF_MEMORY])
        self.assertLessEqual(owner.run("held") + reader.run("held"), 512 * MIB)
        self.command("limit", "job", "1G")
        owner.new_block(300 * MIB)
        self.assertTrue(owner.run("has_stamp", pooled, 320 * MIB, 1))

        reader.kill()
        self.assertEqual([entry["pid"] for entry in self.device()["processes"]], [owner.process.pid])
        log = owner.end()
        self.assertEqual(owner.process.returncode, 0, log)
        report = json.loads(self.command("report", "--json", self.folder / "traces"))
        self.assertEqual((report["process_count"], report["complete"]), (2, True))
        self.assertEqual((report["allocations"], bool(report["spill_sites"])), (3 + spills, spills))
        return log
