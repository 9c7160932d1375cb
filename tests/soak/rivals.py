"""Three busy jobs that each need 60% of a card of their own, and so take turns. All the while one of them is
killed, or is suspended and then forks, exits or is terminated, and another takes its place."""

import collections
import dataclasses
import random
import select
import signal
import threading
import time

from plan import MIB
from stage import Stage

CONTEXT_BYTES = 32 * MIB
ROOM = 40 * MIB
JOB_BYTES = ROOM * 6 // 10
# With each process's witness, and the kernel and key of its digests.
CARD_BYTES = 3 * (CONTEXT_BYTES + 8 * MIB) + ROOM
SETTINGS = {"HBMSHIM_POOL": "grow", "HBMSHIM_SWAP": "64M", "HBMSHIM_TURN": "300ms"}
FATES = ("none", "none", "kill", "terminate", "exit", "fork")


class HangError(Exception):
    pass


class Rivals:
    def __init__(self, stage, complain):
        variables = {
            "CUDASIM_DEVICES": str(CARD_BYTES),
            "CUDASIM_CONTEXT_BYTES": str(CONTEXT_BYTES),
        }
        folder = stage.folder / "rivals"
        folder.mkdir()
        self._stage = Stage(
            stage.options, dataclasses.replace(stage.plan, variables=variables), folder, complain
        )
        self._complain = complain
        self._ends = threading.Event()
        self._counts = [collections.Counter() for _ in range(3)]
        self._threads = [threading.Thread(target=self._play, args=(seat,)) for seat in range(3)]

    def start(self):
        for thread in self._threads:
            thread.start()

    def finish(self):
        self._ends.set()
        for thread in self._threads:
            thread.join()
        return sum(self._counts, collections.Counter())

    def _play(self, seat):
        dice = random.Random(self._stage.options.seed * 3 + seat)
        while not self._ends.is_set():
            with self._stage.start_puppet(SETTINGS) as job:
                try:
                    self._live(job, dice, self._counts[seat])
                except HangError as error:
                    self._complain(f"a rival (pid {job.pid}) {error}")
                finally:
                    job.kill()

    def _ask(self, job, line):
        """A job that is starved, or that has lost a byte, does not get past this."""
        job.stdin.write(f"{line}\n".encode())
        if not select.select([job.stdout], [], [], self._stage.options.patience)[0]:
            raise HangError(f"hangs at '{line.split()[0]}'")
        status, *results = job.stdout.readline().split() or [b"none"]
        if status != b"0":
            raise HangError(f"has failed at '{line.split()[0]}' with {status.decode()}")
        return [int(result) for result in results]

    def _require_end(self, job, status):
        deadline = time.monotonic() + self._stage.options.patience
        while job.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        if job.returncode != status:
            raise HangError(f"was suspended, and ended with {job.returncode} and not {status}")

    def _live(self, job, dice, counts):
        self._ask(job, "start")
        (block,) = self._ask(job, f"allocate {JOB_BYTES}")
        self._ask(job, f"stamp {block} {JOB_BYTES} {job.pid}")
        work = f"work {block} {JOB_BYTES} {job.pid} 300"
        while not self._ends.is_set():
            self._ask(job, work)
            counts["rival_rounds"] += 1
            fate = dice.choice(FATES)
            if fate == "none":
                continue
            counts[f"rival_{fate}s"] += 1
            if fate == "kill":  # while it works, waits, asks or is asked
                job.stdin.write(f"{work}\n".encode())
                time.sleep(dice.uniform(0, 1))
                return
            self._stage.command("suspend", "--pid", str(job.pid))
            if fate == "fork":
                self._ask(job, "fork")
                self._stage.command("resume", "--pid", str(job.pid))
                continue
            job.terminate() if fate == "terminate" else job.stdin.close()
            self._require_end(job, -signal.SIGTERM if fate == "terminate" else 0)
            return
