"""Several real users and containers on one card."""

import os
import re
import shutil
import signal
import subprocess
import unittest
import urllib.request
from pathlib import Path

import mounts
from job import MIB, OUT_OF_MEMORY
from server import ALICE, BOB, CAROL, ServerTest, as_user, eventually, on_a_server

GIB = 1024 * MIB
FAILURE = 125


def stop(job):
    os.kill(job.process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, job.process.pid, os.WSTOPPED | os.WNOWAIT)


def size_of_card(job):
    return job.run("card_size")[0]


class Users(ServerTest):
    @on_a_server
    def test_one_gets_the_idle_memory_of_another(self):
        alice = self.job(ALICE, HBMSHIM_POOL="7G")
        alice.run("free", alice.run("allocate", 7 * GIB))
        # Alone on the card, she leaves her figures to the keeper's next round.
        self.assertTrue(eventually(lambda: self.processes(BOB)[alice.process.pid]["idle_bytes"] == 7 * GIB))
        bob = self.job(BOB, HBMSHIM_LIMIT="6G")
        self.assertGreater(bob.run("card_size")[2], 5 * GIB)
        bob.run("allocate", 5 * GIB)

    @on_a_server
    def test_all_see_all_processes_and_only_root_all_groups(self):
        jobs = [
            self.job(ALICE, HBMSHIM_GROUP="train", HBMSHIM_LIMIT="2G"),
            self.job(BOB),
            self.job(CAROL, shim=False),
        ]
        self.assertTrue(eventually(lambda: self.processes(0)[jobs[0].process.pid]["limit_bytes"]))
        for viewer in (0, BOB):
            listed = [self.processes(viewer)[job.process.pid] for job in jobs]
            self.assertEqual(
                [(one["user"], one["shim"], one["group"], one["limit_bytes"]) for one in listed],
                [("alice", True, "train", 2 * GIB), ("bob", True, None, None), ("carol", False, None, None)],
            )
            self.assertTrue(all(one["command"].endswith("puppet") for one in listed))
        self.assertEqual(
            [(one["name"], one["user"]) for one in self.status(0)["groups"]], [("train", "alice")]
        )
        self.assertEqual(self.status(BOB)["groups"], [])
        self.assertRegex(
            self.command(0, "metrics"), r'group_limit_bytes{group="train",.*user="alice"} 2147483648'
        )
        self.assertNotIn("bob", self.command(0, "status", "--user", "alice"))

    @on_a_server
    def test_command_lines_stay_hidden_where_proc_hides_them(self):
        hami = {"CUDA_DEVICE_MEMORY_LIMIT": "2g"}
        for job in (self.job(ALICE, HBMSHIM_LIMIT="1G"), self.job(CAROL, **hami)):
            job.run("allocate", MIB)
        mounts.mount("-t", "proc", "-o", "hidepid=2", "proc", "/proc")
        self.assertIn("puppet", self.command(0, "status"))
        self.assertEqual({one["user"] for one in self.processes(BOB).values()}, {"alice", "carol"})
        self.assertNotIn("puppet", self.command(BOB, "status") + self.command(BOB, "metrics"))
        for file in (*Path("/tmp").glob("*.ledger"), *Path("/dev/shm").glob("hbmshim-seat-*")):
            self.assertNotIn(b"puppet", file.read_bytes())

        line = self.command_line(0, "metrics", "--listen", "0")
        with subprocess.Popen(line, env=self.environment, stdout=subprocess.PIPE, text=True) as exporter:
            address = exporter.stdout.readline().split()[1]
            page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read().decode()
            exporter.kill()
        self.assertIn('user="alice"', page)
        self.assertNotIn("puppet", page)

    @on_a_server
    def test_only_root_and_the_owner_change_a_limit(self):
        alice, bob = (self.job(user, HBMSHIM_GROUP="train", HBMSHIM_LIMIT="2G") for user in (ALICE, BOB))
        self.assertIn(
            "alice, bob; name one with --user", self.command(0, "limit", "train", "1G", status=FAILURE)
        )
        self.assertIn("only to root", self.command(CAROL, "limit", "train", "1G", status=FAILURE))
        self.command(BOB, "limit", "train", "1G", "--user", "alice", status=FAILURE)
        self.assertIn(
            "no user 'dave'", self.command(0, "limit", "train", "1G", "--user", "dave", status=FAILURE)
        )
        self.assertEqual([size_of_card(alice), size_of_card(bob)], [2 * GIB, 2 * GIB])
        self.command(0, "limit", "train", "1G", "--user", "alice")
        self.command(BOB, "limit", "train", "3G")
        self.assertEqual([size_of_card(alice), size_of_card(bob)], [GIB, 3 * GIB])

    @on_a_server
    def test_users_and_unix_groups_have_their_own_ceiling(self):
        Path("/etc/hbmshim.conf").write_text(
            "limit = 25%\nlimit[@students] = 1G\nlimit[carol] = 3G\nlimit[root] = none\nlimit[dave] = 1G\n"
            "runtime_dir = /dev/shm/quota-%u\n"
        )
        jobs = [self.job(user) for user in (ALICE, BOB, CAROL, 0)]
        self.assertEqual([size_of_card(job) // GIB for job in jobs], [2, 1, 3, 8])
        self.assertTrue(all(process["shim"] for process in self.processes(ALICE).values()))
        self.assertIn("at most 1.0 GiB", self.command(0, "limit", f"user-{BOB}", "2G", status=FAILURE))
        self.command(0, "limit", f"user-{CAROL}", "2560M")
        self.assertEqual(size_of_card(jobs[2]), 2560 * MIB)
        self.assertIn("'dave', who is unknown", self.command(0, "doctor", "--no-self-test"))

    @on_a_server
    def test_a_folder_that_is_open_to_all_serves_them_all(self):
        common = {"HBMSHIM_RUNTIME_DIR": "/tmp"}
        jobs = [self.job(user, HBMSHIM_GROUP="train", HBMSHIM_LIMIT="2G", **common) for user in (ALICE, BOB)]
        for job in jobs:
            job.run("allocate", 1536 * MIB)
        self.assertEqual([group["user"] for group in self.status(0, **common)["groups"]], ["alice", "bob"])


class Swap(ServerTest):
    def job_with_data(self, user, **changes):
        job = self.job(user, CUDASIM_DEVICES="512M", **changes)
        block = job.new_block(200 * MIB)
        return job, lambda: job.run("has_stamp", block, 200 * MIB, 1)

    def state_of(self, job):
        return self.processes(0)[job.process.pid]["state"]

    @on_a_server
    def test_users_take_turns_by_the_machines_setting(self):
        Path("/etc/hbmshim.conf").write_text("swap = 1G\nswap_after = 100ms\n")
        alice, has_her_data = self.job_with_data(ALICE)
        bob, has_his_data = self.job_with_data(BOB)
        for _ in range(2):
            self.assertEqual(self.state_of(alice), "swapped")
            self.assertTrue(has_her_data())
            self.assertEqual(self.state_of(bob), "swapped")
            self.assertTrue(has_his_data())

    @on_a_server
    def test_only_root_and_the_owner_suspend_and_resume(self):
        alice, has_her_data = self.job_with_data(ALICE, HBMSHIM_GROUP="train")
        pid = str(alice.process.pid)
        self.assertIn("only", self.command(BOB, "suspend", "--pid", pid, status=FAILURE))
        self.command(BOB, "suspend", "train", status=FAILURE)
        self.command(0, "suspend", "train")
        self.command(BOB, "resume", "--pid", pid, status=FAILURE)
        self.assertEqual(self.state_of(alice), "suspended")
        self.command(ALICE, "resume", "train")
        self.assertTrue(has_her_data())

    @on_a_server
    def test_the_cap_on_priorities_holds_for_all_but_root(self):
        Path("/etc/hbmshim.conf").write_text("max_priority = 0\n")
        alice, has_her_data = self.job_with_data(ALICE, HBMSHIM_SWAP="1G", HBMSHIM_SWAP_AFTER="1h")
        urgent = {"CUDASIM_DEVICES": "512M", "HBMSHIM_PRIORITY": "5"}
        bob = self.job(BOB, **urgent)
        self.assertEqual(bob.attempt("allocate", 200 * MIB), [OUT_OF_MEMORY])
        bob.end()
        root = self.job(0, **urgent)
        root.run("allocate", 200 * MIB)
        self.assertEqual(self.state_of(alice), "swapped")
        root.end()
        self.assertTrue(has_her_data())

    @on_a_server
    def test_a_job_runs_on_if_the_machine_is_short_of_memory(self):
        alice, has_her_data = self.job_with_data(ALICE)
        short = Path("/dev/shm/meminfo")
        short.write_text("MemTotal: 16777216 kB\nMemAvailable: 102400 kB\n")
        mounts.mount("--bind", short, "/proc/meminfo")
        refusal = self.command(ALICE, "suspend", "--pid", str(alice.process.pid), status=FAILURE)
        self.assertIn("host memory", refusal)
        self.assertTrue(has_her_data())


LITTER = """
import fcntl, os, sys
kept = []
for number, path in enumerate(sys.argv[1:]):
    kind = (number + int(os.environ["TURN"])) % 4
    if kind == 0:
        os.symlink("/etc/passwd", path)
    elif kind == 1:
        os.mkfifo(path)
    elif kind == 2:
        os.mkdir(path)
        os.chmod(path, 0o777)
    else:
        kept.append(open(path, "wb", buffering=0))
        kept[-1].write(bytes(range(256)) * 9)
        os.chmod(path, 0o666)
        fcntl.lockf(kept[-1], fcntl.LOCK_EX)
if os.environ["TURN"] in "13":
    for folder in ("/dev/shm", "/tmp"):
        fcntl.lockf(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
print(flush=True)
sys.stdin.read()
"""


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


class Litter(ServerTest):
    """Bob leaves things under the names that Alice's jobs use."""

    def litter(self, paths, turn):
        line = [*as_user(BOB), "/usr/bin/python3", "-c", LITTER, *paths]
        bob = subprocess.Popen(line, env={"TURN": str(turn)}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.assertEqual(bob.stdout.readline(), b"\n")
        return bob

    def member(self):
        return self.job(ALICE, HBMSHIM_GROUP="train", HBMSHIM_LIMIT="2G")

    def assert_one_limit(self, first):
        second = self.member()
        self.assertEqual(second.attempt("allocate", GIB), [OUT_OF_MEMORY])
        second.run("allocate", 768 * MIB)
        (group,) = self.status(0)["groups"]
        self.assertEqual(group["devices"][0]["limit_bytes"], 2 * GIB)
        self.assertIn(first.process.pid, [process["pid"] for process in group["devices"][0]["processes"]])
        second.end()

    @on_a_server
    def test_before_a_job_starts_and_when_it_is_taken_away_again(self):
        names = [f"hbmshim-{ALICE}", f"hbmshim-{ALICE}.1", "hbmshim-train.ledger"]
        names.append("hbmshim-seat-51d00000-0000-4000-8000-000000000000-7")
        paths = [Path(place, name) for place in ("/dev/shm", "/tmp") for name in names]
        for turn in range(4):
            with self.litter(paths, turn):
                first = self.member()
                first.run("allocate", GIB)
                self.assert_one_limit(first)
            for path in paths:
                remove(path)
            self.assert_one_limit(first)
            first.end()
            for path in Path("/dev/shm").glob("hbmshim-*"):
                remove(path)

    @on_a_server
    def test_in_the_place_of_what_a_cleaner_has_removed(self):
        for turn in range(4):
            first = self.member()
            first.run("allocate", GIB)
            stop(first)
            paths = list(Path("/dev/shm").glob("hbmshim-*"))
            for path in paths:
                remove(path)
            with self.litter(paths, turn):
                os.kill(first.process.pid, signal.SIGCONT)
                self.assertTrue(eventually(lambda: self.status(0)["groups"]))
                self.assert_one_limit(first)
            first.end()
            for path in (*Path("/dev/shm").glob("hbmshim-*"), *Path("/tmp").glob(f"hbmshim-{ALICE}*")):
                remove(path)

    @on_a_server
    def test_a_lock_on_the_meeting_place_keeps_no_idle_memory_from_a_job(self):
        with self.litter([], turn=1):
            holder = self.job(CAROL, HBMSHIM_POOL="7G")
            holder.run("free", holder.run("allocate", 7 * GIB))
            self.job(ALICE).run("allocate", 6 * GIB)

    @on_a_server
    def test_names_of_users_and_seats_that_are_not_there(self):
        seat = "hbmshim-seat-51d00000-0000-4000-8000-000000000000"
        with self.litter(
            [f"/dev/shm/{name}-{number}" for name in ("hbmshim", seat) for number in range(500)], 0
        ):
            job = self.member()
            self.assertEqual(list(self.processes(0)), [job.process.pid])
            self.assertEqual([group["user"] for group in self.status(0)["groups"]], ["alice"])


class Containers(ServerTest):
    NEW = ("unshare", "--mount", "--uts")

    @on_a_server
    def test_two_that_share_their_folders_do_not_share_a_limit(self):
        for settings in (
            lambda size: {"HBMSHIM_GROUP": "container", "HBMSHIM_LIMIT": size},
            lambda size: {"CUDA_DEVICE_MEMORY_LIMIT": size},
        ):
            first, second = self.job(0, self.NEW, **settings("2g")), self.job(0, self.NEW, **settings("4g"))
            self.assertEqual([size_of_card(first), size_of_card(second)], [2 * GIB, 4 * GIB])

            inside = ("nsenter", f"--target={first.process.pid}", "--mount", "--uts")
            first.run("allocate", GIB)
            entered = self.job(0, inside, **settings("2g"))
            self.assertEqual(entered.attempt("allocate", GIB), [OUT_OF_MEMORY])
            self.command(0, "limit", "container", "3G", launcher=inside)
            self.assertEqual([size_of_card(first), size_of_card(second)], [3 * GIB, 4 * GIB])
            names = [group["name"] for group in self.status(0)["groups"]]
            self.assertEqual(
                [bool(re.fullmatch("container-[0-9a-f]{8}", name)) for name in names], [True, True]
            )
            for job in (first, second, entered):
                job.end()

    @on_a_server
    def test_under_hami_all_users_share_the_limit(self):
        Path("/dev/shm/vgpu").mkdir()
        Path("/dev/shm/vgpu").chmod(0o777)
        for cache in ("", "/dev/shm/vgpu/pod.cache", "/tmp/pod.cache"):
            pod = {"CUDA_DEVICE_MEMORY_LIMIT_0": "2048m", "CUDA_DEVICE_MEMORY_SHARED_CACHE": cache}
            root, alice = self.job(0, **pod), self.job(ALICE, **pod)
            block = root.run("allocate", GIB)
            self.assertEqual(alice.attempt("allocate", GIB), [OUT_OF_MEMORY])
            root.run("free", block)
            alice.run("allocate", GIB)
            self.assertRegex(
                self.command(BOB, "metrics", **pod), r'process_charge_bytes{group="container".*user="alice"}'
            )
            root.end()
            alice.end()
            later = self.job(BOB, **pod | {"CUDA_DEVICE_MEMORY_LIMIT_0": "3g"})
            self.assertEqual(size_of_card(later), 3 * GIB)
            later.end()

    @on_a_server
    def test_a_folder_that_users_share_is_made_again_for_all_of_them(self):
        folder = Path("/tmp/gpu")
        for settings in (
            {"CUDA_DEVICE_MEMORY_LIMIT": "2g", "CUDA_DEVICE_MEMORY_SHARED_CACHE": f"{folder}/pod.cache"},
            {"HBMSHIM_LIMIT": "2G", "HBMSHIM_GROUP": "train", "HBMSHIM_RUNTIME_DIR": str(folder)},
        ):
            first = self.job(ALICE, **settings)
            first.run("allocate", GIB)
            stop(first)
            folder.rename("/tmp/removed")
            remove(Path("/tmp/removed"))
            os.kill(first.process.pid, signal.SIGCONT)
            self.assertTrue(eventually(lambda: folder.exists() and folder.stat().st_mode & 0o7777 == 0o1777))
            for user in (ALICE, BOB):
                later = self.job(user, **settings)
                is_member = user == ALICE or "HBMSHIM_GROUP" not in settings
                self.assertEqual(later.attempt("allocate", GIB)[0], OUT_OF_MEMORY if is_member else 0)
                later.end()
            first.end()

    @on_a_server
    def test_jobs_without_a_limit_find_themselves_under_the_hosts_pids(self):
        self.environment["CUDASIM_NVML_PID_OFFSET"] = "5000000"
        jobs = [self.job(ALICE), self.job(BOB)]
        for job in jobs:
            job.run("allocate", MIB)
        wanted = {job.process.pid for job in jobs}
        self.assertTrue(eventually(lambda: set(self.processes(0)) == wanted), self.processes(0))


if __name__ == "__main__":
    unittest.main()
