"""Real podman on a throwaway node, whose containers run puppets on one simulated card.

    with Node() as node:
        puppet = node.puppet(mounts=["/a:/b:ro"], variables={"LD_PRELOAD": "/b/libhbmshim.so"}, user=1000)
        puppet.run("allocate", 1 << 20)

A node is a set of mount, pid and network namespaces with an empty /run, /dev/shm and /var/lib, and an /etc
that can be changed. It sees the rest of the machine's files. All its processes end with it.
"""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from job import BUILD, Puppet

# The simulator and the puppet have this path both on the node and in its containers.
TOOLS = Path("/var/lib/simulator")
PUPPET = TOOLS / "tests/preload/preload_puppet"
PARTS = ("sim/libcuda.so.1", "sim/libnvidia-ml.so.1", "tests/preload/preload_puppet")

# The node lasts until its input is closed, so also a test that is killed leaves no process behind.
BOOT = """
set -e
for folder in /run /var/lib; do mount -t tmpfs -o mode=755 tmpfs $folder; done
mount -t tmpfs -o nosuid,nodev tmpfs /dev/shm
mkdir /run/etc /run/etc-work
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work overlay /etc
echo up
read -r _
"""

CONTAINERS_CONF = """
[containers]
netns = "none"
log_driver = "none"
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "runc"
"""

STORAGE_CONF = """
[storage]
driver = "vfs"
graphroot = "/var/lib/containers/storage"
runroot = "/run/containers/storage"
"""


class Node:
    def __init__(self, cards="8G"):
        self.simulator = {
            "LD_LIBRARY_PATH": str(TOOLS / "sim"),
            "CUDASIM_DEVICES": cards,
            "CUDASIM_STATE": str(TOOLS / "cards"),
        }
        self.environment = {"PATH": os.environ["PATH"], "HOME": "/run"} | self.simulator
        self.numbers = itertools.count()
        self.puppets = []

    def __enter__(self):
        with contextlib.ExitStack() as self.undo:
            self.cgroup = Path(self.undo.enter_context(tempfile.TemporaryDirectory(prefix="hbmshim-"))).name
            self.undo.callback(self.remove_cgroups)
            self.boot()
            self.furnish()
            self.undo = self.undo.pop_all()
        return self

    def __exit__(self, *_):
        self.undo.close()

    def boot(self):
        unshare = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc"]
        self.init = subprocess.Popen(
            [*unshare, "sh", "-c", BOOT], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.undo.callback(self.shut_down)
        assert self.init.stdout.readline() == "up\n", "the node's namespaces could not be made"
        spaces = f"/proc/{self.init.pid}/ns"
        self.enter = ["nsenter", f"--mount={spaces}/mnt", f"--net={spaces}/net"]
        self.enter.append(f"--pid={spaces}/pid_for_children")

    def furnish(self):
        self.write("/etc/containers/containers.conf", CONTAINERS_CONF)
        self.write("/etc/containers/storage.conf", STORAGE_CONF)
        self.write(TOOLS / "cards", "").chmod(0o666)
        for part in PARTS:
            shutil.copy(BUILD / part, self.write(TOOLS / part, ""))

    def shut_down(self):
        self.init.communicate(timeout=60)
        for puppet in self.puppets:
            puppet.kill()

    def remove_cgroups(self):
        """They are the machine's, and can go only once their last process has."""
        deadline = time.monotonic() + 20
        root = Path("/sys/fs/cgroup")
        while tops := [*root.glob(self.cgroup), *root.glob(f"*/{self.cgroup}")]:
            assert time.monotonic() < deadline, f"{tops} are still in use"
            for top in tops:
                for folder, _, _ in os.walk(top, topdown=False):
                    with contextlib.suppress(OSError):
                        Path(folder).rmdir()
            time.sleep(0.01)

    def path(self, path):
        """The name by which the test reaches a file of the node."""
        return Path(f"/proc/{self.init.pid}/root{path}")

    def write(self, path, text):
        file = self.path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def run(self, *words, status=0, **variables):
        """Runs a command on the node as root, and returns it as `subprocess.run` does."""
        done = subprocess.run(
            [*self.enter, *map(str, words)],
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert done.returncode == status, f"{words} gave {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def new_root(self, owner=0):
        """An empty root for one container. Its programs come with the machine's /usr."""
        root = f"/var/lib/roots/{next(self.numbers)}"
        for folder in ("usr", "tmp"):
            self.path(f"{root}/{folder}").mkdir(parents=True)
        self.path(f"{root}/tmp").chmod(0o1777)
        for link in ("bin", "sbin", "lib", "lib64"):
            self.path(f"{root}/{link}").symlink_to(f"usr/{link}")
        os.chown(self.path(root), owner, owner)
        return root

    def log_in(self, uid):
        """Adds an account that can run rootless podman, and returns the words that run a command as it."""
        home = f"/run/home/{uid}"
        self.path(home).mkdir(parents=True)
        os.chown(self.path(home), uid, uid)
        with self.path("/etc/passwd").open("a") as accounts:
            print(f"user{uid}:x:{uid}:{uid}::{home}:/bin/sh", file=accounts)
        become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        return [*become, "env", f"HOME={home}", f"XDG_RUNTIME_DIR={home}", f"TMPDIR={home}"]

    def podman_run(self, mounts=(), variables=None, user=None, options=(), rootless=None):
        """`podman run` up to the container's command. Mounts are in the form of `--volume`.

        `rootless` is the uid that runs podman, if that is not root.
        """
        if rootless is None:
            line = ["podman", "run", f"--cgroup-parent=/{self.cgroup}"]
        else:
            line = [*self.log_in(rootless), "podman", "run"]
        line += ["--interactive", *options]
        line += [f"--volume={mount}" for mount in ("/usr:/usr:ro", f"{TOOLS}:{TOOLS}", *mounts)]
        line += [f"--env={name}={value}" for name, value in (self.simulator | (variables or {})).items()]
        if user is not None:
            line.append(f"--user={user}")
        return [*line, "--rootfs", self.new_root(rootless or 0)]

    def launch(self, launcher, start=True):
        """A puppet that `launcher`, a command of the node, runs."""
        puppet = Puppet(self.environment, launcher=[*self.enter, *launcher], build=TOOLS)
        self.puppets.append(puppet)
        if start:
            puppet.run("start")
        return puppet

    def puppet(self, mounts=(), variables=None, user=None, options=(), start=True):
        """A puppet in a new container. `options` are more of `podman run`'s."""
        return self.launch(self.podman_run(mounts, variables, user, options), start)
