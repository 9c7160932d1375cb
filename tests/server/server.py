"""A machine with several users, in a mount namespace with its own /dev/shm, /tmp and /etc/hbmshim.conf."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import mounts
from job import BUILD, Puppet

ALICE, BOB, CAROL = 2001, 2002, 2003
STUDENTS = 3000
# The build may lie where only root can look.
PARTS = (
    "bin/hbmshim",
    "lib/libhbmshim.so",
    "sim/libcuda.so.1",
    "sim/libnvidia-ml.so.1",
    "tests/preload/preload_puppet",
)


def on_a_server(test):
    @functools.wraps(test)
    def run(self):
        self.set_up_machine()
        test(self)

    unshare = ["unshare", "--mount", "--propagation=private"]
    return unittest.skipUnless(os.geteuid() == 0, "needs root")(mounts.in_namespace(run, unshare))


def as_user(user):
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


class ServerTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="hbmshim-server-"))
        if not mounts.is_inside():
            self.addCleanup(shutil.rmtree, self.folder)

    def set_up_machine(self):
        mounts.new_shared_memory("64m")
        self.build = Path("/dev/shm/build")
        for part in PARTS:
            (self.build / part).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(BUILD / part, self.build / part)
        etc = self.folder / "etc"
        etc.mkdir()
        for kept in ("alternatives", "ld.so.cache"):
            subprocess.run(["cp", "-a", f"/etc/{kept}", etc], check=True)
        names = {0: "root", ALICE: "alice", BOB: "bob", CAROL: "carol"}
        (etc / "passwd").write_text(
            "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for uid, name in names.items())
        )
        (etc / "group").write_text(f"students:x:{STUDENTS}:bob,carol\n")
        mounts.mount("--bind", etc, "/etc")
        mounts.own_fallback_folder()
        Path("/tmp").chmod(0o1777)
        cards = Path("/dev/shm/cards")
        cards.touch()
        cards.chmod(0o666)
        self.environment = {
            "PATH": os.environ["PATH"],
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
            "LD_LIBRARY_PATH": str(self.build / "sim"),
            "CUDASIM_DEVICES": "8G",
            "CUDASIM_STATE": str(cards),
        }

    def job(self, user, launcher=(), shim=True, **changes):
        preload = ["env", f"LD_PRELOAD={self.build}/lib/libhbmshim.so"] if shim else []
        puppet = Puppet(
            self.environment | changes, launcher=[*launcher, *as_user(user), *preload], build=self.build
        )
        self.addCleanup(puppet.kill)
        puppet.run("start")
        return puppet

    def command_line(self, user, *words):
        return [*as_user(user), self.build / "bin/hbmshim", *words]

    def command(self, user, *words, status=0, launcher=(), **changes):
        line = [*launcher, *self.command_line(user, *words)]
        done = subprocess.run(
            line, env=self.environment | changes, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def status(self, user, **changes):
        return json.loads(self.command(user, "status", "--json", **changes))

    def processes(self, user):
        return {process["pid"]: process for process in self.status(user)["cards"][0]["processes"]}
