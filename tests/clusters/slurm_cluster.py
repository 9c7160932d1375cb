"""Real munge, slurmctld and two slurmd, in namespaces of their own in which the test's folder is /srv."""

import os
import shutil
import stat
import subprocess
import time
from pathlib import Path

from job import BUILD

# SLURM_ROOT may name another Slurm's prefix.
DEBIANS = Path(__file__).parents[2] / ".deps/slurm/usr"
SLURM = Path(os.environ.get("SLURM_ROOT", DEBIANS))
USERS = {"root": 0, "alice": 2001, "bob": 2002}
SCRIPTS = "/srv/prefix/share/hbmshim/slurm"
LIBRARY = "/srv/prefix/lib/libhbmshim.so"
PUPPET = "/srv/build/tests/preload/preload_puppet"
DEADLINE = 120

SLURM_CONF = f"""
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation=/srv/state
SlurmdSpoolDir=/run/spool
SlurmdPidFile=/srv/state/%n.pid
SlurmctldPidFile=/run/slurmctld.pid
MailProg=/bin/true
MessageTimeout=60
BatchStartTimeout=120
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu,shard
JobContainerType=job_container/tmpfs
PrologFlags=Contain
Prolog=/etc/slurm/prolog.d/*
Epilog={SCRIPTS}/epilog.sh
TaskProlog=/etc/slurm/task-prolog
NodeName=n1 NodeAddr=127.0.0.1 Port=7001 CPUs=16 Gres=gpu:big:1,gpu:small:1,shard:big:16,shard:small:8
NodeName=n2 NodeAddr=127.0.0.1 Port=7002 CPUs=16 Gres=gpu:1,shard:4
PartitionName=normal Nodes=ALL Default=YES
PartitionName=batch Nodes=ALL
PartitionName=urgent Nodes=ALL
"""
GRES_CONF = """
NodeName=n1 Name=gpu Type=big File=/srv/nvidia0
NodeName=n1 Name=gpu Type=small File=/srv/nvidia1
NodeName=n1 Name=shard Type=big Count=16 File=/srv/nvidia0
NodeName=n1 Name=shard Type=small Count=8 File=/srv/nvidia1
NodeName=n2 Name=gpu File=/srv/nvidia0
NodeName=n2 Name=shard Count=4
"""
# The site's own task prolog gives each node its cards.
SITE_TASK_PROLOG = """#!/bin/sh
echo "export LD_LIBRARY_PATH=/srv/build/sim"
echo "export CUDASIM_STATE=/srv/cards-$SLURMD_NODENAME"
case $SLURMD_NODENAME in n1) cards=8G,2G ;; n2) cards=4G ;; esac
echo "export CUDASIM_DEVICES=$cards"
if [ -n "$SITE_PRELOAD" ]; then echo "export LD_PRELOAD=$SITE_PRELOAD"; fi
exit ${SITE_STATUS:-0}
"""
# The simulator has no nvidia-smi. These are its cards' UUIDs.
NVIDIA_SMI = """#!/bin/sh
[ "$*" = "--query-gpu=index,uuid --format=csv,noheader" ] || exit 2
for i in 0 1; do echo "$i, GPU-51d0000$i-0000-4000-8000-00000000000$i"; done
"""


def eventually(condition):
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


class Cluster:
    def __init__(self, folder, prefix):
        self.folder = folder
        self.environment = {
            "PATH": "/srv/slurm/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "SLURM_CONF": "/etc/slurm/slurm.conf",
        }
        self.copy_programs()
        self.configure()
        namespaces = ["--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self.unshare = subprocess.Popen(
            ["unshare", *namespaces, Path(__file__).with_suffix(".sh"), folder, prefix],
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.unshare.stdout.readline() == "started\n", self.logs()
        self.first = int(Path(f"/proc/{self.unshare.pid}/task/{self.unshare.pid}/children").read_text())

    def write(self, name, content, mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)

    def copy_programs(self):
        """They may lie where only root can look. The daemons find each other by their plain names."""
        assert SLURM.is_dir(), f"{SLURM} is missing; ./dev test-clusters fetches it"
        for program in (*SLURM.glob("bin/s*"), *SLURM.glob("sbin/slurm*"), DEBIANS / "sbin/munged"):
            name = f"slurm/{program.parent.name}/{program.name.removesuffix('-wlm')}"
            self.write(name, program.read_bytes(), 0o755)
        for part in ("sim/libcuda.so.1", "sim/libnvidia-ml.so.1", "tests/preload/preload_puppet"):
            self.write(f"build/{part}", (BUILD / part).read_bytes(), 0o755)

    def configure(self):
        self.write("etc/passwd", "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in USERS.items()))
        self.write("etc/group", "".join(f"{name}:x:{uid}:\n" for name, uid in USERS.items()))
        self.write("etc/hosts", "127.0.0.1 localhost\n")
        self.write("etc/nsswitch.conf", "hosts: files\n")
        self.write("etc/munge.key", os.urandom(128), 0o600)
        self.write("etc/slurm/slurm.conf", SLURM_CONF)
        self.write("etc/slurm/gres.conf", GRES_CONF)
        self.write("etc/slurm/job_container.conf", "AutoBasePath=true\nBasePath=/run/containers\n")
        self.write("etc/slurm/site-task-prolog", SITE_TASK_PROLOG, 0o755)
        chain = f"#!/bin/sh\nexec {SCRIPTS}/task-prolog.sh /etc/slurm/site-task-prolog\n"
        self.write("etc/slurm/task-prolog", chain, 0o755)
        (self.folder / "etc/slurm/prolog.d").mkdir()
        (self.folder / "etc/slurm/prolog.d/50-hbmshim").symlink_to(f"{SCRIPTS}/prolog.sh")
        self.write("slurm/bin/nvidia-smi", NVIDIA_SMI, 0o755)
        shutil.copy("/etc/ld.so.cache", self.folder / "etc")
        for node in ("n1", "n2"):
            self.write(f"cards-{node}", "", 0o666)
        for card, minor in enumerate((3, 5)):
            os.mknod(self.folder / f"nvidia{card}", stat.S_IFCHR | 0o666, os.makedev(1, minor))
        for name in ("prefix", "state", "logs", "work"):
            (self.folder / name).mkdir()
        subprocess.run(["chmod", "-R", "a+X", self.folder], check=True)
        (self.folder / "work").chmod(0o1777)

    def logs(self):
        return "\n".join(
            f"== {log.name}\n{log.read_text()[-2000:]}" for log in (self.folder / "logs").iterdir()
        )

    def stop(self):
        self.unshare.communicate(timeout=DEADLINE)

    def as_user(self, user):
        ids = [f"--setuid={USERS[user]}", f"--setgid={USERS[user]}"]
        return [
            "nsenter",
            f"--target={self.first}",
            "--net",
            "--mount",
            "--uts",
            "--ipc",
            "--pid",
            *ids,
            "env",
            "-C",
            "/srv/work",
        ]

    def attempt(self, user, *words, feed="", **variables):
        return subprocess.run(
            [*self.as_user(user), *words],
            env=self.environment | variables,
            input=feed,
            capture_output=True,
            text=True,
            timeout=DEADLINE,
            check=False,
        )

    def run(self, user, *words, **more):
        done = self.attempt(user, *words, **more)
        assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}{self.logs()}"
        return done.stdout

    def slurmd(self, node):
        return self.run("root", "cat", f"/srv/state/{node}.pid").strip()

    def on_node(self, node, *words, **variables):
        """Runs a program as root, outside any job."""
        return self.run("root", "nsenter", f"--target={self.slurmd(node)}", "--mount", *words, **variables)

    def node_states(self):
        return self.attempt("root", "sinfo", "-h", "-N", "-p", "normal", "-o", "%t").stdout.split()

    def wait_until_idle(self):
        assert eventually(lambda: self.node_states() == ["idle", "idle"]), self.logs()
