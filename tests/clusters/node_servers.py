"""Servers on a throwaway node. They listen on its loopback, which nothing else shares, and end with it."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

DEPS = Path(__file__).resolve().parents[2] / ".deps/kubernetes"
CLONE_NEWNET = 0x40000000


def program(name):
    found = shutil.which(name, path=f"{DEPS}/debian/usr/bin:{DEPS}/conda/usr/bin:{os.environ['PATH']}")
    return found or pytest.skip(f"{name} is neither in .deps/kubernetes nor on PATH")


def wait_until(what, look, seconds=180):
    """Returns the first true result of `look`. A server that does not answer yet is asked again."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := look():
                return result
        except OSError as error:
            result = error
        assert time.monotonic() < deadline, f"waited in vain until {what}: {result}"
        time.sleep(0.05)


def fetch(request, context=None):
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    with urllib.request.build_opener(*handlers).open(request, timeout=60) as reply:
        return reply.read().decode()


@contextlib.contextmanager
def network_of(node):
    """Moves this thread into the node's network."""
    libc = ctypes.CDLL(None, use_errno=True)

    def enter(space):
        assert libc.setns(space.fileno(), CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())

    node.run("ip", "link", "set", "lo", "up")
    with (
        Path("/proc/thread-self/ns/net").open() as own,
        Path(f"/proc/{node.init.pid}/ns/net").open() as other,
    ):
        enter(other)
        try:
            yield
        finally:
            enter(own)


class Server:
    def __init__(self, node, line):
        self.log = node.write(f"/run/logs/{next(node.numbers)}", "")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*node.enter, *map(str, line)],
                env=node.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_until(self, what, look, seconds=180):
        def look_while_it_runs():
            assert self.process.poll() is None, f"it ended before {what}: {self.log.read_text()[-4000:]}"
            return look()

        return wait_until(what, look_while_it_runs, seconds)
