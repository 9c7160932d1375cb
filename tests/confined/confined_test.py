"""The library and the command in tight places: few open files, little to write to, and old drivers."""

import json
import os
import resource
import subprocess
import sys
import unittest
from pathlib import Path

import mounts
from job import BUILD, MIB, OUT_OF_MEMORY, JobTest

INVALID_VALUE = 1
REMEDY = "HBMSHIM_RUNTIME_DIR names another folder"


def limit_open_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def leave_free(puppet, descriptors):
    puppet.run("limit_descriptors", puppet.run("descriptors") + descriptors)


class FewFiles(JobTest):
    def setUp(self):
        super().setUp()
        limit_open_files()

    def test_more_chunks_and_imports_than_descriptors(self):
        self.environment |= {"HBMSHIM_LIMIT": "none"}
        owner, reader = self.puppet(), self.puppet()
        self.assertTrue(reader.sees(owner, owner.new_block(2400 * MIB), 2400 * MIB))
        self.assertGreater(owner.run("chunks_exported"), 1024)
        for _ in range(1100):
            reader.run("open", *owner.run("export", owner.run("allocate", 512)))
        others = self.puppet(HBMSHIM_DISABLE="1").run("descriptors")
        self.assertLess(max(owner.run("descriptors"), reader.run("descriptors")) - others, 12)

    def test_tour_when_the_program_has_used_nearly_all(self):
        self.inherited = [os.open(os.devnull, os.O_RDONLY) for _ in range(990)]
        for descriptor in self.inherited:
            self.addCleanup(os.close, descriptor)
        self.tour(prepare=lambda puppet: leave_free(puppet, 5))

    def test_pool_quota_and_trace_need_no_more_once_they_run(self):
        puppet = self.puppet()
        puppet.new_block(MIB)
        puppet.run("limit_descriptors", 3)
        blocks = [puppet.run("allocate", 100_000) for _ in range(2000)]
        self.assertTrue(puppet.run("in_pool", blocks[-1]))
        self.assertEqual(puppet.attempt("allocate", 300 * MIB), [OUT_OF_MEMORY])
        puppet.kill()
        self.assertEqual(json.loads(self.command("report", "--json", self.folder))["allocations"], 2001)


class DefaultFolderTest(JobTest):
    def setUp(self):
        super().setUp()
        del self.environment["HBMSHIM_RUNTIME_DIR"]

    def assert_limit_refused_and_the_rest_runs(self, cause):
        limited = self.puppet(start=False)
        self.assertEqual(limited.attempt("start"), [INVALID_VALUE])
        self.assertRegex(limited.end(), f"{cause}.*{REMEDY}")
        free = self.puppet(HBMSHIM_LIMIT="", HBMSHIM_GROUP="")
        self.assertTrue(free.run("in_pool", free.new_block(MIB)))
        self.assertIn(cause, free.end())
        self.assertEqual(
            json.loads(self.command("report", "--json", self.folder / "traces"))["allocations"], 1
        )


class ReadOnly(DefaultFolderTest):
    @mounts.in_namespace
    def test_tour(self):
        mounts.new_shared_memory("64m")
        mounts.make_machine_read_only()
        self.tour()
        self.environment["TMPDIR"] = "/tmp"
        self.command("doctor")

    @mounts.in_namespace
    def test_a_trace_and_a_log_that_cannot_be_written_do_not_stop_the_job(self):
        mounts.new_shared_memory("64m")
        mounts.make_machine_read_only()
        puppet = self.puppet(HBMSHIM_TRACE="/hbmshim-traces", HBMSHIM_LOG_FILE="/hbmshim.log")
        self.assertTrue(puppet.run("in_pool", puppet.new_block(MIB)))
        self.assertRegex(puppet.end(), "(?s)write the log .*Read-only.*without a trace.*Read-only")

    @mounts.in_namespace
    def test_no_folder_for_the_ledger(self):
        mounts.own_fallback_folder()
        mounts.new_shared_memory("64m")
        mounts.make_machine_read_only()
        mounts.make_read_only("/dev/shm")
        self.assert_limit_refused_and_the_rest_runs("Read-only file system")

    @mounts.in_namespace
    def test_a_read_only_folder_in_shared_memory_is_passed_over(self):
        mounts.own_fallback_folder()
        mounts.new_shared_memory("64m")
        Path("/dev/shm/hbmshim-0").mkdir(0o700)
        mounts.make_read_only("/dev/shm")
        self.tour()


class Gdrcopy(JobTest):
    @mounts.in_namespace
    def test_its_device_sends_large_blocks_to_the_driver(self):
        devices = self.folder / "dev"
        devices.mkdir()
        for name in ("null", "gdrdrv"):
            (devices / name).touch()
        mounts.mount("--bind", devices, "/dev")
        puppet = self.puppet(HBMSHIM_SPILL="none")
        self.assertTrue(puppet.run("in_pool", puppet.new_block(MIB)))
        self.assertFalse(puppet.run("in_pool", puppet.new_block(MIB + 1)))


def fill_shared_memory():
    room = os.statvfs("/dev/shm")
    Path("/dev/shm/filling").write_bytes(bytes(room.f_bavail * room.f_frsize))


class SmallSharedMemory(DefaultFolderTest):
    @mounts.in_namespace
    def test_one_ledger_fits_when_there_is_nothing_else(self):
        mounts.own_fallback_folder()
        mounts.new_shared_memory("640k")
        mounts.make_machine_read_only()
        self.tour()

    @mounts.in_namespace
    def test_one_that_is_too_small_is_passed_over(self):
        fallback = mounts.own_fallback_folder()
        mounts.new_shared_memory("64k")
        self.tour()
        self.assertTrue(fallback.exists())

    @mounts.in_namespace
    def test_a_group_goes_on_when_it_fills_up(self):
        mounts.new_shared_memory("4m")
        self.tour(prepare=lambda _: Path("/dev/shm/filling").exists() or fill_shared_memory())

    @mounts.in_namespace
    def test_a_group_that_began_when_it_was_full_stays_one(self):
        fallback = mounts.own_fallback_folder()
        mounts.new_shared_memory("4m")
        fill_shared_memory()
        first = self.puppet(HBMSHIM_SPILL="none")
        first.new_block(256 * MIB)
        self.assertTrue(any(fallback.glob("*.ledger")))
        Path("/dev/shm/filling").unlink()
        self.assertEqual(self.puppet(HBMSHIM_SPILL="none").attempt("allocate", 256 * MIB), [OUT_OF_MEMORY])
        self.assertEqual(len(self.device()["processes"]), 2)

    @mounts.in_namespace
    def test_the_ledgers_of_ended_jobs_make_way(self):
        mounts.own_fallback_folder()
        mounts.new_shared_memory("1m")
        mounts.make_machine_read_only()
        for group in ("first", "second", "third"):
            self.puppet(HBMSHIM_GROUP=group).end()

    @mounts.in_namespace
    def test_no_group_begins_when_it_is_full_and_nothing_else_can_be_written(self):
        mounts.own_fallback_folder()
        mounts.new_shared_memory("4m")
        mounts.make_machine_read_only()
        fill_shared_memory()
        self.assert_limit_refused_and_the_rest_runs("No space left on device")


class OldDriver(JobTest):
    def use(self, version, *releases):
        folders = [*(BUILD / "sim" / release for release in releases), BUILD / "sim"]
        self.environment |= {
            "CUDASIM_DRIVER_VERSION": version,
            "LD_LIBRARY_PATH": ":".join(map(str, folders)),
            "HBMSHIM_FREE": "ordered",
        }

    def test_the_newer_entry_points_are_missing(self):
        for release, present, missing in (
            ("11.8", "cuGetProcAddress", "cuGetProcAddress_v2"),
            ("12.2", "cuMemAdvise_v2", "cuCtxRecordEvent"),
        ):
            names = subprocess.check_output(["nm", "-D", BUILD / "sim" / release / "libcuda.so.1"], text=True)
            self.assertIn(present, names.split())
            self.assertNotIn(missing, names.split())

    def test_11_8_has_all_but_spill_and_ordered_frees(self):
        self.use("11080", "11.8")
        log = self.tour(spills=False)
        self.assertRegex(log, "ordered needs .* 12.5")
        self.assertRegex(log, "HBMSHIM_SPILL has no effect.* 12.2")

    def test_12_2_has_all_but_ordered_frees(self):
        self.use("12020", "12.2")
        self.assertRegex(self.tour(), "ordered needs .* 12.5")

    def test_overhead_is_measured_with_each_list_of_processes(self):
        for release in ("535.54", "535.98"):
            with self.subTest(release):
                self.use("12020", "12.2", release)
                self.environment |= {"HBMSHIM_LIMIT": "2G", "HBMSHIM_LOG": "info"}
                sizes = [(64 + 2 * index) * MIB for index in range(8)]
                puppets = [self.puppet(CUDASIM_CONTEXT_BYTES=str(size)) for size in sizes]
                charges = [entry["charge_bytes"] for entry in self.device()["processes"]]
                held = [puppet.run("held") for puppet in puppets]
                self.assertNotIn("NVML has no figure", "".join(puppet.end() for puppet in puppets))
                self.assertEqual(charges, held)


class AllAtOnce(JobTest):
    @mounts.in_namespace
    def test_soak(self):
        limit_open_files()
        mounts.new_shared_memory("4m")
        mounts.make_machine_read_only()
        for release in ("11.8", "12.2"):
            soak = [sys.executable, "-B", Path(__file__).parents[1] / "soak/soak.py"]
            self.assertEqual(
                subprocess.call([*soak, "--seconds=1", "--driver", release], stdout=sys.stderr), 0
            )


if __name__ == "__main__":
    unittest.main()
