"""Suspends and resumes workers while they work, and kills those commands at any point."""

import random
import subprocess
import threading
import time

COMMAND_SECONDS = 2


class Interrupter:
    def __init__(self, stage, seed, complain):
        self._stage = stage
        self._dice = random.Random(seed)
        self._complain = complain
        self._ends = threading.Event()
        self._thread = None
        self.kills = 0

    def start(self, targets):
        """`targets` gives the words that name each job."""
        self._ends.clear()
        self._thread = threading.Thread(target=self._run, args=(targets,))
        self._thread.start()

    def stop(self):
        """Afterwards no worker is suspended, though one may be waiting for room."""
        self._ends.set()
        if self._thread is not None:
            self._thread.join()

    def _run(self, targets):
        while not self._ends.wait(self._dice.uniform(0, 1)):
            if not (jobs := targets()):
                continue
            options = ["--timeout", "1s", *(["--until-used"] if self._dice.random() < 0.3 else [])]
            life = self._dice.uniform(0, 0.3) if self._dice.random() < 0.3 else None
            self._order(["suspend", *self._dice.choice(jobs), *options], life)
            time.sleep(self._dice.uniform(0, 0.1))
            self._resume_all()

    def _resume_all(self):
        # A process may still be carrying out the last word of a command that was killed.
        deadline = time.monotonic() + self._stage.options.patience
        for quiet in range(2):
            time.sleep(0.1 * quiet)
            while pids := self._stage.suspended():
                for pid in pids:
                    self._order(["resume", "--pid", str(pid)], self._dice.uniform(0, COMMAND_SECONDS))
                if time.monotonic() > deadline:
                    return self._complain(f"{pids} stay suspended")
        return None

    def _order(self, words, life):
        """It may fail, as a worker can be busy, unmovable or dead. It must neither crash nor hang."""
        with self._stage.begin_command(*words) as command:
            try:
                errors = command.communicate(timeout=life or self._stage.options.patience)[1]
            except subprocess.TimeoutExpired:
                command.kill()
                self.kills += 1
                if life is None:
                    self._complain(f"hbmshim {' '.join(words)} hangs")
                return
        if command.returncode not in (0, 125):
            self._complain(f"hbmshim {' '.join(words)}: status {command.returncode}: {errors}")
