"""Soaks the library: many processes and threads on every route, with forks, kills, swap and new limits."""

import argparse
import collections
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import checks
from conductor import Conductor
from plan import CARD, DRIVERS, MIB, SIMULATED
from rivals import Rivals
from stage import Stage

# Anything that is shorter may miss a rare step, and its tables are still growing.
CONCLUSIVE_SECONDS = 50
SHOWN_OF_A_KIND = 3


def kind_of(text):
    return re.sub(r"\d+", "N", re.sub(r"mortal \S+", "mortal", text))[:110]


class Complaints:
    """Prints the first few of each kind as they come."""

    def __init__(self):
        self.kinds = collections.Counter()
        self._lock = threading.Lock()
        self._start = time.monotonic()

    def __call__(self, text):
        kind = kind_of(text)
        with self._lock:
            self.kinds[kind] += 1
            if self.kinds[kind] <= SHOWN_OF_A_KIND:
                print(f"FAILED at {time.monotonic() - self._start:.0f} s: {text}", flush=True)


def parse_options():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long (default: 60)")
    parser.add_argument(
        "--seed", type=int, default=1, help="fixes each thread's choices, but not their order"
    )
    parser.add_argument("--card", action="store_true", help="use the first GPU, and inject no faults")
    parser.add_argument(
        "--no-faults", dest="faults", action="store_false", help="inject none on the simulator"
    )
    parser.add_argument("--driver", choices=DRIVERS, default="13.0", help="the simulated one (default: 13.0)")
    parser.add_argument("--patience", type=int, default=30, help="after how many seconds a step is a hang")
    options = parser.parse_args()
    if not 0 < options.seconds < 1e7 or options.patience <= 0:
        parser.error("--seconds and --patience must be above 0")
    options.faults &= not options.card
    options.fewest_rests = checks.FEWEST_RESTS if options.seconds >= CONCLUSIVE_SECONDS else 1
    options.build = Path(os.environ.get("BUILD_DIR") or Path(__file__).parents[2] / "build").resolve()
    return options


def print_summary(conductor):
    print("Counts:", ", ".join(f"{name} {count}" for name, count in sorted(conductor.counts.items())))
    print(f"The most that a group held: {conductor.most_charged // MIB} MiB")
    print("At the first rest, halfway and at the last (sizes in KiB):")
    columns = {
        "heap": 1024,
        "resident": 1024,
        "charge": 1024,
        "host_mappings": 1,
        "descriptors": 1,
        "threads": 1,
    }
    print(f"{'':10}{'steps':>9}" + "".join(f"{name:>22}" for name in columns))
    for worker in conductor.survivors:
        rests = [worker.history[index] for index in (0, len(worker.history) // 2, -1) if worker.history]
        cells = (" ".join(str(rest[name] // unit) for rest in rests) for name, unit in columns.items())
        print(
            f"{worker.role.name:10}{worker.counts.get('steps', 0):9}"
            + "".join(f"{cell:>22}" for cell in cells)
        )


def count_splits(lines):
    return sum(int(found[1]) for line in lines if (found := re.search(r": split (\d+) chunks", line)))


def print_log(lines):
    for kind, count in collections.Counter(map(kind_of, lines)).most_common(12):
        print(f"Logged {count} x {kind}")


def judge(conductor, options, complain):
    if options.card and any("on_card" in worker.vitals for worker in conductor.survivors):
        complain("libcuda.so.1 is the simulator's")
    if options.seconds < CONCLUSIVE_SECONDS:
        print(f"Growth and coverage are judged only in a soak of {CONCLUSIVE_SECONDS} s or more.")
        return
    control = max((w.history for w in conductor.survivors if not w.role.shim), key=len)
    for worker in conductor.survivors:
        for finding in checks.growth(worker.history, control if options.card else None):
            complain(f"{worker}: {finding}")
    spill, moves = options.driver != "11.8", options.driver == "13.0"
    for finding in checks.not_exercised(conductor.counts, options.faults, spill, moves):
        complain(finding)
    if moves and not options.card and conductor.counts["rival_rounds"] == 0:
        complain("the rivals have had no turn")


def main():
    options = parse_options()
    complain = Complaints()
    folder = Path(tempfile.mkdtemp(prefix="hbmshim-soak-"))
    where = "the card" if options.card else "the simulator"
    print(f"Soaking for {options.seconds:g} s on {where}, with seed {options.seed}, in {folder}", flush=True)
    stage = Stage(options, CARD if options.card else SIMULATED, folder, complain)
    conductor = Conductor(stage, complain)
    # They need a simulated card of their own, and a driver under which memory can move.
    rivals = Rivals(stage, complain) if not options.card and options.driver == "13.0" else None
    try:
        if rivals:
            rivals.start()
        conductor.run()
    finally:
        if rivals:
            conductor.counts.update(rivals.finish())
    log = folder / "log"
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    conductor.counts["splits"] = count_splits(lines)
    for name, words in {
        "suspends": "suspended in",
        "swap_outs": "swapped out in",
        "returns": "back on",
    }.items():
        conductor.counts[name] = sum(f": {words} " in line for line in lines)
    print_summary(conductor)
    print_log(lines)
    judge(conductor, options, complain)
    if not complain.kinds:
        shutil.rmtree(folder)
        print("Passed")
        return 0
    for kind, count in complain.kinds.most_common():
        print(f"{count:6} x {kind}")
    print(f"Failed. The log and the flawed traces are in {folder}")
    return 1


if __name__ == "__main__":
    sys.exit(main())
