"""One soak_worker process, as the conductor sees it. worker/main.cpp lists the commands."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading


class Worker:
    def __init__(self, role, command, environment, complain):
        self.role = role
        self.counts = {}
        self.vitals = {}
        self.history = []  # the vitals at each rest
        self.buried = False
        self._complain = complain
        self._unanswered = 0
        self._changed = threading.Condition()
        self._process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            # Not a session of its own, which the scheduler would give as much time as all the rest.
            preexec_fn=os.setpgrp,
        )
        self.pid = self._process.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __str__(self):
        return f"{self.role.name} (pid {self.pid})"

    def tell(self, command):
        with self._changed:
            self._unanswered += 1
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{command}\n".encode())

    def has_obeyed(self, seconds=0):
        with self._changed:
            return self._changed.wait_for(lambda: self._unanswered == 0, seconds)

    def status(self):
        """None while it runs. It is not reaped, so that its pid and process group stay its own."""
        end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if end is None:
            return None
        return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status

    def signal(self, number):
        os.kill(self.pid, number)

    def stacks(self):
        if shutil.which("gdb") is None:
            return "gdb would show its stacks"
        command = ["timeout", "20", "gdb", "-batch", "-p", str(self.pid), "-ex", "thread apply all bt 16"]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout

    def bury(self):
        """Ends it with all its children, and reads its last words."""
        os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self.buried = True
        self._process.stdin.close()
        self._reader.join(10)

    def _read(self):
        with open(self._process.stdout.fileno(), errors="replace", closefd=False) as lines:
            for line in lines:
                self._hear(line.rstrip("\n"))
        self._process.stdout.close()

    def _hear(self, line):
        kind, _, rest = line.partition(" ")
        if kind in ("counts", "vitals"):
            pairs = (word.split("=") for word in rest.split())
            setattr(self, kind, {name: int(value) for name, value in pairs})
        elif kind == "restless:":
            self.counts["forced_moves"] = int(rest.split()[0])
        elif kind == "done":
            with self._changed:
                self._unanswered -= 1
                self._changed.notify_all()
        else:
            self._complain(f"{self}: {rest if kind == 'failure' else line}")
