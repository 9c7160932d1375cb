"""A soak's folder and environment: starts workers in it, and runs the hbmshim command on it."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

from plan import DRIVERS, LANES, MANAGED_BYTES
from worker import Worker


def drivers_folder():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("--card needs an NVIDIA driver, and none was found")
    mappings = Path("/proc/self/maps").read_text().splitlines()
    return next(Path(line[line.index("/") :]).parent for line in mappings if "/libcuda.so" in line)


class Stage:
    def __init__(self, options, plan, folder, complain):
        self.options = options
        self.plan = plan
        self.folder = folder
        self.offers = folder / "offers"
        self.offers.mkdir()
        self.ledgers = folder / "ledgers"
        self._complain = complain
        ours = (
            "LD_PRELOAD",
            "HBMSHIM_",
            "CUDA_DEVICE_MEMORY_",
            *(() if options.card else ("CUDASIM_", "CUDA_VISIBLE_")),
        )
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self._environment |= plan.variables | {
            "HBMSHIM_RUNTIME_DIR": str(self.ledgers),
            # Otherwise glibc raises it as large blocks are freed, and a worker's resident size wanders.
            "MALLOC_MMAP_THRESHOLD_": str(1 << 20),
            # ASan objects to a library that is loaded ahead of it. TSan would sleep at exit.
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "TSAN_OPTIONS": "atexit_sleep_ms=0",
        }
        if options.card:
            # The worker's own search path leads to the simulator.
            folders = [str(drivers_folder()), os.environ.get("LD_LIBRARY_PATH")]
            self._environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        else:
            folders = [options.build / "sim" / options.driver, options.build / "sim"]
            self._environment["LD_LIBRARY_PATH"] = ":".join(map(str, folders))
            self._environment["CUDASIM_STATE"] = str(folder / "cards")
            self._environment["CUDASIM_DRIVER_VERSION"] = DRIVERS[options.driver]

    def start(self, role, seed, limit, mortal):
        environment = self._environment | role.settings
        if role.shim:
            library = "testing/libhbmshim_restless.so" if role.restless else "libhbmshim.so"
            environment["LD_PRELOAD"] = str(self.options.build / "lib" / library)
            environment["HBMSHIM_LOG_FILE"] = str(self.folder / "log")
            # The log then counts the splits that a shortage has caused, and no others.
            environment["HBMSHIM_LOG"] = "warn" if role.restless else "info"
        if role.group:
            environment["HBMSHIM_GROUP"] = role.group
            environment["HBMSHIM_LIMIT"] = str(limit)
            environment["HBMSHIM_TRACE"] = str(self.folder / "traces")
            environment["HBMSHIM_TRACE_CAP"] = "64G"
        arguments = {
            "seed": seed,
            "lanes": LANES,
            "bytes": self.plan.worker_bytes,
            "managed": MANAGED_BYTES,
            "offers": self.offers if role.shim else "",
            "mortal": int(mortal),
            "faults": int(self.options.faults and role.shim),
            # On a card it would keep its parent's memory too.
            "lingerer": int(mortal and not self.options.card),
            "patience": self.options.patience,
        }
        command = [
            self.options.build / "bin/soak_worker",
            *(f"{name}={value}" for name, value in arguments.items()),
        ]
        worker = Worker(role, command, environment, self._complain)
        self.sign_of_life(worker).touch()
        return worker

    def sign_of_life(self, worker):
        return self.offers / f"{worker.pid}.alive"

    def traces_of(self, worker):
        return sorted(self.folder.glob(f"traces/*-{worker.pid}.hbmtrace"))

    def begin_command(self, *words):
        return subprocess.Popen(
            [self.options.build / "bin/hbmshim", *words],
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def command(self, *words):
        """The output, or None after a complaint."""
        with self.begin_command(*words) as result:
            output, errors = result.communicate()
        if result.returncode == 0:
            return output
        self._complain(f"hbmshim {' '.join(map(str, words))}: status {result.returncode}: {errors.strip()}")
        return None

    def groups(self):
        """What `hbmshim status` says of each group's first device."""
        status = json.loads(self.command("status", "--json") or '{"groups": [], "problems": []}')
        for problem in status["problems"]:
            self._complain(f"hbmshim status: {problem}")
        return {group["name"]: group["devices"][0] for group in status["groups"] if group["devices"]}

    def processes(self):
        status = json.loads(self.command("status", "--json") or '{"cards": []}')
        return [process for card in status["cards"] for process in card["processes"]]

    def suspended(self):
        return [process["pid"] for process in self.processes() if process["state"] == "suspended"]

    def start_puppet(self, settings):
        library = {"LD_PRELOAD": str(self.options.build / "lib/libhbmshim.so")}
        return subprocess.Popen(
            [self.options.build / "tests/preload/preload_puppet"],
            env=self._environment | library | {"HBMSHIM_LOG_FILE": str(self.folder / "log")} | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def members(self):
        return {entry["pid"]: entry for device in self.groups().values() for entry in device["processes"]}
