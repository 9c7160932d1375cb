"""Runs rounds of work, with deaths and changes of limit, and between them rests, at which all is counted."""

import collections
import json
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import checks
from interrupter import Interrupter
from plan import MIB

TICK_SECONDS = 0.25
SHORTEST_ROUND_SECONDS = 3
MOST_ROUNDS = 40
FAREWELLS = ("kill", "kill", "kill", "leave", "abandon")


@dataclass
class Fate:
    due: float
    farewell: str
    begun: bool = False


class Conductor:
    def __init__(self, stage, complain):
        self.counts = collections.Counter()
        self.survivors = []
        self.most_charged = 0
        self._stage = stage
        self._plan = stage.plan
        self._options = stage.options
        self._complain = complain
        self._dice = random.Random(stage.options.seed)
        self._mortals = {}
        self._interrupter = Interrupter(stage, stage.options.seed, complain)
        self._limits = dict.fromkeys(stage.plan.groups, stage.plan.limits[1])
        self._ceilings = dict(self._limits)
        self._readers = ThreadPoolExecutor(2)
        self._readings = []
        self._settling_seconds = stage.options.patience / 3
        self._entries = {}  # of the ledgers, at the latest rest

    def run(self):
        try:
            end = time.monotonic() + self._options.seconds
            length = max(
                min(SHORTEST_ROUND_SECONDS, self._options.seconds), self._options.seconds / MOST_ROUNDS
            )
            while time.monotonic() < end or self.counts["rests"] < self._options.fewest_rests:
                self._fill_roles()
                self._work_until(time.monotonic() + length)
                self._rest()
            self._finish()
        finally:
            for worker in self._workers():
                worker.bury()
            self._readers.shutdown(cancel_futures=True)

    def _workers(self):
        return [worker for worker in dict.fromkeys([*self.survivors, *self._mortals]) if not worker.buried]

    def _start(self, role, mortal):
        self.counts["processes"] += 1
        return self._stage.start(role, self._dice.getrandbits(32), self._limits.get(role.group), mortal)

    def _fill_roles(self):
        """At the start, and for a survivor that has failed."""
        present = [worker.role for worker in self._workers()]
        newcomers = [self._start(role, mortal=False) for role in self._plan.survivors if role not in present]
        self.survivors += newcomers
        self._command_all("rest", newcomers)

    def _work_until(self, end):
        for worker in self._workers():
            worker.tell("work")
        self._interrupter.start(self._jobs)
        try:
            while time.monotonic() < end:
                self._tend_mortals()
                self._bury_the_dead()
                self._watch_limits()
                time.sleep(TICK_SECONDS * 2 * self._dice.random())
        finally:
            self._interrupter.stop()
        self.counts["killed_commands"] = self._interrupter.kills

    def _jobs(self):
        """For the interrupter's thread."""
        workers = [*self.survivors, *self._mortals.copy()]
        return [["--pid", str(worker.pid)] for worker in workers] + [[group] for group in self._plan.groups]

    def _tend_mortals(self):
        if len(self._mortals) < self._plan.mortals:
            worker = self._start(self._plan.any_mortal(self._dice), mortal=True)
            worker.tell("work")
            life = self._dice.uniform(0, min(self._plan.life_seconds, self._options.seconds / 2))
            self._mortals[worker] = Fate(time.monotonic() + life, self._dice.choice(FAREWELLS))
            if self._dice.random() < 0.2:  # while it joins its group and opens its trace
                time.sleep(self._dice.uniform(0, 1 if self._options.card else 0.03))
                self._mortals[worker] = Fate(0, "kill")
        for worker, fate in self._mortals.items():
            if not fate.begun and time.monotonic() >= fate.due:
                self._begin_farewell(worker, fate)

    def _begin_farewell(self, worker, fate):
        fate.begun = True
        if fate.farewell != "leave":
            self._stage.sign_of_life(worker).unlink()
        if fate.farewell == "kill":
            worker.signal(signal.SIGKILL)
            self.counts["kills"] += 1
        else:
            worker.tell(fate.farewell)

    def _bury_the_dead(self):
        for worker in self._workers():
            status = worker.status()
            if status is None:
                continue
            fate = self._mortals.get(worker)
            farewell = fate.farewell if fate and fate.begun else None
            if farewell is None or status != (-signal.SIGKILL if farewell == "kill" else 0):
                self._complain(f"{worker} ended with status {status}, while its farewell was {farewell}")
                farewell = None
            self._bury(worker, farewell)

    def _bury(self, worker, farewell):
        self._stage.sign_of_life(worker).unlink(missing_ok=True)
        # While its children still live.
        if farewell and not self._eventually(lambda: worker.pid not in self._stage.members()):
            self._complain(f"{worker} has ended, and still has its slot in the ledger")
        worker.bury()
        self._mortals.pop(worker, None)
        for offer in self._stage.offers.glob(f"{worker.pid}-*"):
            offer.unlink()
        # Or the worker without the library would cover each route that the others are always refused.
        if worker.role.group:
            self.counts.update(worker.counts)
            self._readings.append(self._readers.submit(self._read_trace, worker, farewell))

    def _read_trace(self, worker, farewell):
        traces = self._stage.traces_of(worker)
        if not traces and worker.counts:
            self._complain(f"{worker} has left no trace")
        for trace in traces:
            report = self._stage.command("report", "--json", "--top", "1", trace)
            if report is None or farewell is None:
                continue
            flaws = list(checks.flaws_of_trace(json.loads(report), worker.counts, farewell))
            for flaw in flaws:
                self._complain(f"{worker}: {flaw}")
            if not flaws:
                trace.unlink()
        return len(traces)

    def _watch_limits(self):
        # A context, a module and an allocation that is about to be undone cannot be refused beforehand.
        slack = self._plan.context_bytes + self._plan.worker_bytes // 4
        for name, device in self._stage.groups().items():
            charge = device["charge_bytes"]
            self.most_charged = max(self.most_charged, charge)
            self.counts["limit_refusals"] = max(self.counts["limit_refusals"], device["refusals"])
            if charge > self._ceilings[name] + slack:
                self._complain(
                    f"group {name} holds {charge} bytes, above its ceiling of {self._ceilings[name]}:"
                    f" {device}"
                )
            if device["limit_bytes"] != self._limits[name]:
                self._complain(
                    f"group {name} has the limit {device['limit_bytes']}, not {self._limits[name]}"
                )
            # A lowered limit takes nothing away, so it binds only once the group has been seen below it.
            self._ceilings[name] = max(self._limits[name], min(self._ceilings[name], charge))
            if self._dice.random() < 0.2:
                self._set_limit(name, self._dice.randint(*self._plan.limits) // MIB * MIB)

    def _set_limit(self, group, limit):
        self._ceilings[group] = max(self._ceilings[group], limit)
        if self._stage.command("limit", group, str(limit)) is not None:
            self._limits[group] = limit
            self.counts["limit_changes"] += 1

    def _eventually(self, condition):
        deadline = time.monotonic() + self._settling_seconds
        while not condition():
            if time.monotonic() > deadline:
                self._settling_seconds = 1  # or a lasting fault would use up the run
                return False
            time.sleep(0.05)
        return True

    def _command_all(self, command, workers=None):
        workers = self._workers() if workers is None else workers
        for worker in workers:
            if worker not in self._mortals or not self._mortals[worker].begun:
                worker.tell(command)
        deadline = time.monotonic() + 1.5 * self._options.patience
        for worker in workers:
            leaving = worker in self._mortals and self._mortals[worker].begun
            while not worker.buried and (not worker.has_obeyed(0.02) or leaving):
                self._bury_the_dead()
                if time.monotonic() > deadline and not worker.buried:
                    self._complain(f"{worker} hangs at '{command}': {worker.stacks()}")
                    self._bury(worker, None)
                    deadline = time.monotonic() + self._options.patience
                time.sleep(0.005)

    def _rest(self):
        for group in self._stage.groups():  # so that each newcomer gets its context
            self._set_limit(group, self._plan.limits[1])
        self._command_all("rest")
        if not self._eventually(lambda: not self._audit()):
            for finding in self._audit():
                self._complain(f"at rest, {finding}")
        for worker in self._workers():
            entry = self._entries.get(worker.pid, {})
            worker.history.append(worker.vitals | {"charge": entry.get("charge_bytes", 0)})
        self._command_all("renew", [worker for worker in self._workers() if worker.role.renews])
        self.counts["rests"] += 1

    def _audit(self):
        self._command_all("vitals")
        self._entries = self._stage.members()
        expected = {worker.pid for worker in self._workers() if worker.role.group}
        if set(self._entries) != expected:
            return [f"the ledgers list {sorted(self._entries)}, and not {sorted(expected)}"]
        return [
            f"{worker}: {finding}"
            for worker in self._workers()
            for finding in checks.left_over(
                worker.vitals, self._entries.get(worker.pid), self._plan.context_bytes, not self._options.card
            )
        ]

    def _finish(self):
        self._mortals = {worker: Fate(0, "leave") for worker in self._workers()}
        for worker, fate in self._mortals.items():
            self._begin_farewell(worker, fate)
        self._command_all("leave")
        self.counts["traces"] = sum(reading.result() for reading in self._readings)
        groups = self._stage.groups()
        files = [path.name for path in self._stage.ledgers.iterdir() if path.suffix != ".lock"]
        if groups or files:
            self._complain(
                f"all have ended, but there are still the groups {list(groups)} and the files {files}"
            )
