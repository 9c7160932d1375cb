"""`hbmshim doctor` on the simulated driver and on fixtures of /proc and /sys. BUILD_DIR names the build."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

import machines
from machines import GRACE_CDMM, GRACE_NUMA, OPEN, PROPRIETARY, params, without

BUILD = Path(os.environ["BUILD_DIR"])
HELPERS = BUILD / "tests/command/doctor"
PAGE = Path(__file__).resolve().parents[3] / "docs/reference/doctor-checks.md"

HMM = "88=1"
ATS = "88=1,100=1"
NUMA_NODE = f"{ATS},130=1,131=1"


def sabotage(plan):
    return {"LD_PRELOAD": str(HELPERS / "libdoctor_saboteur.so"), "SABOTAGE": plan}


class DoctorCase(unittest.TestCase):
    command = BUILD / "bin/hbmshim"

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="hbmshim-test-")).resolve()
        self.addCleanup(shutil.rmtree, self.folder)

    def run_doctor(self, *arguments, machine=OPEN, before=None, **variables):
        root = Path(tempfile.mkdtemp(dir=self.folder))
        for name, text in machine.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(text, machines.Link):
                (root / name).symlink_to(text)
            else:
                (root / name).write_bytes(text.encode("latin-1"))
        environment = {
            "LD_LIBRARY_PATH": str(BUILD / "sim"),
            "HBMSHIM_RUNTIME_DIR": str(self.folder / "run"),
            "HBMSHIM_CUPTI": str(self.folder / "no-cupti.so"),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "TSAN_OPTIONS": "atexit_sleep_ms=0",
            **variables,
        }
        line = (
            [self.command, "doctor", "--root", root]
            if "--root" not in arguments
            else [self.command, "doctor"]
        )
        return subprocess.run(
            [*line, *arguments],
            env=environment,
            capture_output=True,
            text=True,
            timeout=100,
            preexec_fn=before,
        )

    def examine(self, *arguments, **circumstances):
        """The checks of the system and of the first device. What holds for every answer is checked here."""
        result = self.run_doctor("--json", *arguments, **circumstances)
        self.assertEqual(result.stderr, "")
        self.answer = json.loads(result.stdout)
        parts = [self.answer["checks"], *(device["checks"] for device in self.answer["devices"])]
        statuses = []
        for check in (check for part in parts for check in part.values()):
            self.assertEqual(bool(check["remedy"]), check["status"] in ("warning", "problem"), check)
            statuses.append(check["status"])
        self.assertEqual(self.answer["problems"], statuses.count("problem"))
        self.assertEqual(self.answer["warnings"], statuses.count("warning"))
        self.assertEqual(result.returncode, int("problem" in statuses))
        return {name: check for part in parts[:2] for name, check in part.items()}

    def look(self, **circumstances):
        return self.examine("--no-self-test", **circumstances)

    def expect(self, check, status, says="", advises="", **facts):
        self.assertEqual(
            {name: check[name] for name in ["status", *facts]}, {"status": status, **facts}, check
        )
        self.assertIn(says, "\n".join([check["summary"], *check["notes"]]))
        self.assertIn(advises, check["remedy"] or "")


class Healthy(DoctorCase):
    def test_everything_is_described(self):
        checks = self.examine(
            CUDASIM_ATTRIBUTES=HMM,
            CUDASIM_DRIVER_VERSION="12080",
            HBMSHIM_CUPTI=str(BUILD / "sim/libcupti.so.13"),
        )
        self.expect(checks["driver"], "ok", version="580.00", cuda_version="12.8", device_count=1)
        self.expect(checks["kernel_module"], "ok", kind="open", version="580.65.06")
        self.expect(checks["nvml"], "ok", path=str((BUILD / "sim/libnvidia-ml.so.1").resolve()))
        self.expect(checks["library"], "ok", path=str((BUILD / "lib/libhbmshim.so").resolve()))
        self.expect(checks["runtime_dir"], "ok", path=str(self.folder / "run"))
        self.expect(checks["cupti"], "ok", api_version=130001)
        self.expect(
            checks["libunwind"],
            "ok" if b"_local_addr_space_init" in (BUILD / "lib/libhbmshim.so").read_bytes() else "warning",
        )
        self.expect(checks["vmm"], "ok", supported=True, granularity_bytes=2 << 20)
        self.expect(checks["pool"], "ok", mode="auto")
        self.expect(checks["managed_memory"], "ok", supported=True, on_demand=True)
        self.expect(checks["addressing"], "ok", mode="hmm")
        self.expect(checks["coherent_memory"], "ok", mode="discrete", numa_node=None)
        self.expect(checks["mig"], "ok", enabled=False)
        self.expect(checks["mps"], "ok", enabled=False)
        self.expect(checks["virtualization"], "ok", mode="none")
        self.expect(checks["peers"], "ok", peers=[], active_nvlinks=0)
        self.expect(checks["self_test"], "ok", "from the pool, their contents, and a limit", result="passed")
        (device,) = self.answer["devices"]
        self.assertEqual(
            (device["uuid"], device["pci_address"], device["capacity_bytes"]),
            ("GPU-51d00000-0000-4000-8000-000000000000", machines.CARD, 16 << 30),
        )

    def test_the_page_lists_every_check_with_its_facts(self):
        rows = re.findall(
            r"^\| `(\w+)` \|.*\|(.*)\|$", PAGE.read_text().split("## Checks")[1].split("\n## ")[0], re.M
        )
        listed = {name: re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", facts)) for name, facts in rows}
        self.assertEqual(listed, {name: list(check)[4:] for name, check in self.look().items()})

    def test_the_text_says_what_the_json_does(self):
        circumstances = {"CUDASIM_NO_VMM": "1", "HBMSHIM_POOL": "lots"}
        checks = self.look(**circumstances)
        result = self.run_doctor("--no-self-test", **circumstances)
        words = " ".join(result.stdout.split())
        for check in checks.values():
            parts = [
                check["summary"],
                *check["notes"],
                *([f"Remedy: {check['remedy']}"] if check["remedy"] else []),
            ]
            self.assertRegex(words, rf"{check['status']} [\w -]+ {re.escape(' '.join(parts))}")
        self.assertEqual(result.returncode, 1)
        self.assertTrue(words.endswith(f"Found 1 problem and {self.answer['warnings']} warnings."), words)

    def test_a_preloaded_shim_changes_nothing(self):
        checks = self.examine(LD_PRELOAD=str(BUILD / "lib/libhbmshim.so"), HBMSHIM_LIMIT="1G")
        self.expect(checks["self_test"], "ok")
        self.assertEqual(self.answer["devices"][0]["capacity_bytes"], 16 << 30)


class Driver(DoctorCase):
    def test_a_missing_driver_is_traced_to_its_cause(self):
        (self.folder / "libcuda.so.1").write_text("")  # hides a real one
        for machine, remedy in [
            (machines.NO_GPU, "No NVIDIA GPU is visible"),
            ({}, "No NVIDIA GPU is visible"),
            (machines.NO_DRIVER, "modprobe nvidia"),
            (machines.NOUVEAU, f"{machines.CARD} is bound to nouveau"),
            (OPEN, "Install the driver's libraries"),
        ]:
            with self.subTest(remedy):
                checks = self.examine(machine=machine, LD_LIBRARY_PATH=str(self.folder))
                self.expect(
                    checks["driver"], "problem", "cannot be loaded", remedy, path=None, device_count=None
                )
                self.assertEqual((self.answer["devices"], self.answer["problems"]), ([], 1))

    def test_each_failure_of_cuinit_has_its_remedy(self):
        offline = {**GRACE_NUMA, machines.NUMA_STATUS: machines.numa_status("offline")}
        for error, machine, remedy in [
            (34, OPEN, "stub"),
            (802, OPEN, "nvidia-fabricmanager"),
            (803, PROPRIETARY, "kernel module (535.104.05)"),
            (804, OPEN, "cuda-compat"),
            (805, OPEN, "nvidia-cuda-mps-control"),
            (100, OPEN, "compute instance"),
            (100, without(OPEN, f"{machines.PCI}/driver"), "did not take it"),
            (999, without(OPEN, "dev/nvidia-uvm"), "/dev/nvidia-uvm is missing"),
            (999, OPEN, "dmesg"),
            (3, offline, "nvidia-persistenced"),
            (3, {**offline, machines.ONLINING: "offline\n"}, "memhp_default_state=online_movable"),
        ]:
            with self.subTest(remedy):
                checks = self.examine(machine=machine, **sabotage(f"cuInit {error}"))
                self.expect(checks["driver"], "problem", f"({error})", remedy, cuda_version="13.0")

    def test_hidden_devices(self):
        self.expect(self.examine(CUDA_VISIBLE_DEVICES="7")["driver"], "problem", advises="DEVICES is '7'")

    def test_a_driver_that_hangs_or_crashes(self):
        checks = self.examine("--timeout", "1.5s", **sabotage("cuInit hang"))
        self.expect(checks["driver"], "problem", "did not end within 1500 ms")
        checks = self.examine(**sabotage("cuDeviceGetName crash"))
        self.expect(checks["driver"], "problem", "signal 9, in the questions about device 0")

    def test_without_nvml_less_is_known(self):
        (self.folder / "libnvidia-ml.so.1").write_text("")
        checks = self.examine(LD_LIBRARY_PATH=f"{self.folder}:{BUILD / 'sim'}")
        self.expect(checks["nvml"], "warning", advises="NVIDIA_DRIVER_CAPABILITIES", path=None)
        self.expect(checks["pool"], "ok", "NVML", mode="grow")
        self.expect(checks["mig"], "info", enabled=None)
        self.expect(checks["virtualization"], "info", mode=None)
        self.expect(checks["peers"], "ok", nvlink_peers=None, active_nvlinks=None)
        self.expect(checks["self_test"], "ok")


class Platform(DoctorCase):
    def test_rdma(self):
        card = {"dev/infiniband/uverbs0": ""}
        module = {"sys/module/nvidia_peermem/version": "580\n"}
        for machine in (OPEN, OPEN | card, OPEN | module):
            self.expect(self.look(machine=machine)["rdma"], "ok", large_blocks_from_driver=False)
        for files, name in (
            (card | module, "nvidia-peermem"),
            ({"dev/gdrdrv": ""}, "gdrcopy"),
            ({"dev/nvidia-fs3": ""}, "GPUDirect Storage"),
        ):
            found = self.look(machine=OPEN | files)["rdma"]
            self.expect(found, "info", "one handle", modules=name, large_blocks_from_driver=True)
            self.expect(self.look(machine=OPEN | files, HBMSHIM_RDMA="0")["rdma"], "warning", name, "Unset")

    def test_the_kind_of_kernel_module(self):
        for machine, status, kind, version in [
            (PROPRIETARY, "ok", "proprietary", "535.104.05"),
            (without(PROPRIETARY, "proc"), "ok", "proprietary", "535.104.05"),
            (without(OPEN, "proc"), "ok", "open", "580.65.06"),
            (without(OPEN, "proc", "sys/module/nvidia/taint"), "info", None, "580.65.06"),
            ({machines.VERSION: "\xff\0:", machines.PARAMS: ":" * 100_000}, "info", None, None),
        ]:
            self.expect(self.look(machine=machine)["kernel_module"], status, kind=kind, version=version)

    def test_why_there_is_no_hmm(self):
        for machine, attributes, cause in [
            (PROPRIETARY, "", "HMM needs the open kernel module."),
            ({**OPEN, f"{machines.UVM}/uvm_disable_hmm": "Y\n"}, "", "uvm_disable_hmm"),
            (OPEN, "75=7", "Turing"),
            (OPEN, "", "Linux 6.1.24"),
        ]:
            checks = self.look(machine=machine, CUDASIM_ATTRIBUTES=attributes)
            self.expect(checks["addressing"], "info", cause, mode="none")

    def test_a_vgpu_without_vmm_or_managed_memory(self):
        checks = self.examine(CUDASIM_NVML_VIRTUALIZATION="2", CUDASIM_NO_VMM="1", CUDASIM_ATTRIBUTES="83=0")
        self.expect(checks["virtualization"], "info", mode="vgpu")
        self.expect(checks["vmm"], "warning", advises="vGPU", supported=False, granularity_bytes=None)
        self.expect(checks["managed_memory"], "warning", advises="enable_uvm", supported=False)
        self.expect(checks["pool"], "info", mode="off")
        self.expect(checks["self_test"], "ok", "from the driver")

    def test_mig_mps_and_passthrough(self):
        checks = self.look(
            CUDASIM_NVML_MIG="1", CUDASIM_MPS="1", CUDASIM_NVML_VIRTUALIZATION="1", CUDASIM_ATTRIBUTES="89=0"
        )
        self.expect(checks["mig"], "info", enabled=True)
        self.assertTrue(self.answer["devices"][0]["uuid"].startswith("MIG-"))
        self.expect(checks["mps"], "info", enabled=True)
        self.expect(checks["pool"], "ok", "MPS", mode="grow")
        self.expect(checks["virtualization"], "ok", mode="passthrough")
        self.expect(checks["managed_memory"], "warning", supported=True, on_demand=False)

    def test_peers(self):
        checks = self.look(CUDASIM_DEVICES="4G,4G,4G", CUDASIM_NVML_LINKS="12")
        self.expect(checks["peers"], "ok", "devices 1, 2 over NVLink", nvlink_peers=[1, 2], active_nvlinks=12)
        checks = self.look(machine={machines.PARAMS: "NvLinkDisable: 1\n"}, CUDASIM_DEVICES="4G,4G")
        self.expect(checks["peers"], "ok", "NVreg_NvLinkDisable")
        self.expect(checks["peers"], "ok", "device 1 over PCIe", peers=[1], nvlink_peers=[])
        checks = self.look(CUDASIM_DEVICES="4G,4G", CUDASIM_NO_PEER="1")
        self.expect(checks["peers"], "info", peers=[])
        self.expect(checks["pool"], "warning", "device 1", "CUDA_VISIBLE_DEVICES", mode="off")

    def test_settings_and_what_is_missing(self):
        checks = self.look(HBMSHIM_LIMIT="20 bananas")
        self.expect(checks["settings"], "problem", "HBMSHIM_LIMIT")
        self.expect(checks["cupti"], "warning", "no-cupti.so", "pip install", path=None, api_version=None)
        self.expect(self.look(HBMSHIM_POL="grow")["settings"], "warning", "HBMSHIM_POOL")
        self.expect(self.look(HBMSHIM_DISABLE="1")["settings"], "warning", "disabled")
        checks = self.look(HBMSHIM_FREE="ordered", CUDASIM_DRIVER_VERSION="12020")
        self.expect(checks["settings"], "warning", advises="12.5")


class Coherence(DoctorCase):
    def test_numa_mode(self):
        checks = self.examine(machine=GRACE_NUMA, CUDASIM_ATTRIBUTES=NUMA_NODE)
        self.expect(checks["coherent_memory"], "info", mode="numa", numa_node=1, page_cache_bytes=1 << 20)
        topics = [note.split(":")[0] for note in checks["coherent_memory"]["notes"]]
        self.assertEqual(topics, ["Pool", "Prefetching", "Kubernetes"])
        self.expect(checks["addressing"], "ok", mode="ats")
        self.expect(checks["pool"], "ok", "NUMA mode", mode="grow")
        self.expect(checks["self_test"], "ok")

    def test_numa_mode_in_a_pod_that_hides_proc(self):
        checks = self.look(
            machine={}, CUDASIM_ATTRIBUTES=NUMA_NODE, KUBERNETES_SERVICE_HOST="set", HBMSHIM_POOL="8G"
        )
        self.expect(
            checks["coherent_memory"],
            "warning",
            "Kubernetes",
            "MemoryMode=driver",
            mode="numa",
            page_cache_bytes=None,
        )
        self.expect(checks["pool"], "warning", "also the system's", mode="fixed")

    def test_page_cache_in_hbm(self):
        machine = {**GRACE_NUMA, machines.NODE_MEMORY: machines.node_memory(4 << 20)}
        checks = self.look(machine=machine, CUDASIM_ATTRIBUTES=NUMA_NODE)
        self.expect(checks["coherent_memory"], "warning", "4.0 GiB", "drop_caches", page_cache_bytes=4 << 30)

    def test_cdmm_however_it_was_chosen(self):
        by_default = {**OPEN, machines.PARAMS: params("", 0)}
        by_the_older_name = {**OPEN, machines.PARAMS: params(None, 0)}
        for machine in [GRACE_CDMM, by_default, by_the_older_name, {}]:
            checks = self.look(machine=machine, CUDASIM_ATTRIBUTES=ATS, KUBERNETES_SERVICE_HOST="set")
            self.expect(checks["coherent_memory"], "ok", "stays with the CPU", mode="cdmm", numa_node=None)
            self.assertEqual("judged by" in checks["coherent_memory"]["summary"], not machine)
            self.expect(checks["pool"], "ok", mode="auto")

    def test_the_parameter_means_nothing_on_other_cards(self):
        self.expect(self.look(machine=GRACE_CDMM)["coherent_memory"], "ok", mode="discrete")
        checks = self.look(machine=GRACE_CDMM, CUDASIM_ATTRIBUTES=f"{ATS},18=1")
        self.expect(checks["coherent_memory"], "info", mode="integrated")
        self.expect(checks["pool"], "ok", "integrated", mode="grow")

    def test_a_device_that_disagrees_with_proc(self):
        failed = {**GRACE_NUMA, machines.NUMA_STATUS: machines.numa_status("online_failed")}
        for machine, status, mode, remedy in [
            (GRACE_NUMA, "warning", "numa", "HBMSHIM_POOL=grow"),
            ({**failed, machines.ONLINING: "online\n"}, "problem", "numa", "online_movable"),
            (OPEN, "warning", None, "nvidia-persistenced"),
        ]:
            checks = self.look(machine=machine, CUDASIM_ATTRIBUTES=ATS)
            self.expect(checks["coherent_memory"], status, advises=remedy, mode=mode)

    def test_ats_turned_off(self):
        checks = self.look(
            machine={**GRACE_CDMM, f"{machines.UVM}/uvm_ats_mode": "0\n"}, CUDASIM_NVML_C2C="1"
        )
        self.expect(checks["addressing"], "warning", advises="uvm_ats_mode", mode="none")
        self.expect(checks["coherent_memory"], "ok", mode="cdmm")


class SelfTest(DoctorCase):
    def test_it_needs_little_room_whatever_the_settings(self):
        config = self.folder / "job.conf"
        config.write_text(f"pool = 100%\ngroup = job\nwait = 1h\ntrace = {self.folder / 'traces'}\n")
        self.examine(
            CUDASIM_DEVICES="96M,96M",
            HBMSHIM_CONFIG=str(config),
            HBMSHIM_SPILL="1G",
            HBMSHIM_NATIVE_ABOVE="1",
            CUDASIM_CONTEXT_BYTES="32M",
        )
        self.assertEqual(
            [device["checks"]["self_test"]["result"] for device in self.answer["devices"]], ["passed"] * 2
        )
        self.assertFalse((self.folder / "traces").exists())

    def test_without_it_no_context_is_made(self):
        checks = self.look(**sabotage("cuDevicePrimaryCtxRetain crash"))
        self.expect(checks["self_test"], "info", result="skipped")
        self.assertEqual(self.answer["problems"], 0)

    def test_failures_are_named(self):
        for plan, status, result, text in [
            ("cuDevicePrimaryCtxRetain 2", "warning", "skipped", "lack of GPU memory"),
            ("cuDevicePrimaryCtxRetain 46", "problem", "failed", "cuDevicePrimaryCtxRetain failed"),
            ("cuMemAddressReserve 801", "problem", "failed", "came from the driver"),
            ("cuMemcpyDtoH 700", "problem", "failed", "cuMemcpyDtoH failed with CUDA_ERROR_ILLEGAL_ADDRESS"),
            ("cuMemsetD8 crash", "problem", "failed", "signal 9, in cuMemsetD8"),
        ]:
            with self.subTest(plan):
                self.expect(self.examine(**sabotage(plan))["self_test"], status, text, result=result)

    def test_a_hang_is_ended(self):
        checks = self.examine("--timeout", "3", **sabotage("cuMemsetD8 hang"))
        self.expect(checks["self_test"], "problem", "did not end within 3 s", result="failed")

    def test_compute_modes(self):
        self.expect(
            self.examine(CUDASIM_ATTRIBUTES="20=2")["self_test"], "problem", "prohibits", result="skipped"
        )
        checks = self.examine(CUDASIM_ATTRIBUTES="20=3", **sabotage("cuDevicePrimaryCtxRetain 46"))
        self.expect(checks["self_test"], "warning", "another process", result="skipped")

    def test_another_wrapper_is_named(self):
        checks = self.examine(LD_PRELOAD=str(HELPERS / "libdoctor_rival.so"))
        self.expect(checks["self_test"], "problem", "libdoctor_rival.so", "LD_PRELOAD")

    def test_a_missing_or_wrong_library(self):
        (self.folder / "bin").mkdir()
        self.command = shutil.copy(self.command, self.folder / "bin")
        checks = self.examine()
        self.expect(checks["library"], "problem", "no readable libhbmshim.so", path=None)
        self.expect(checks["self_test"], "info", result="skipped")
        (self.folder / "bin/libhbmshim.so").write_text("not a library")
        self.expect(self.examine()["self_test"], "problem", "cannot be preloaded", result="failed")

    def test_an_unusable_runtime_folder(self):
        checks = self.examine("--runtime-dir", "/dev/null/run")
        self.expect(checks["runtime_dir"], "warning", "/dev/null/run", path=None)
        self.expect(checks["self_test"], "ok", "no limit was tried")
        self.expect(
            self.look(HBMSHIM_RUNTIME_DIR="/dev/null/run", HBMSHIM_LIMIT="1G")["runtime_dir"], "problem"
        )


class Usage(DoctorCase):
    def test_bad_options_are_refused(self):
        for arguments, message in [
            (["--timeout", "soon"], "--timeout is 'soon'"),
            (["--timeout", "0"], "--timeout is '0'"),
            (["--root", "/dev/null"], "which is no folder"),
            (["--child", "driver"], "own use"),
            (["--child", "x"], "no child 'x'"),
        ]:
            result = self.run_doctor(*arguments)
            self.assertEqual((result.returncode, result.stdout), (125, ""))
            self.assertIn(message, result.stderr)

    def test_odd_text_stays_text(self):
        odd = os.fsdecode(b'\x1b[2J"\xff')
        self.expect(self.examine(CUDA_VISIBLE_DEVICES=odd)["driver"], "problem", advises='\\x1b[2J"\\xff')
        self.assertNotIn("\x1b", self.run_doctor(CUDA_VISIBLE_DEVICES=odd).stdout)

    def test_a_careless_parent(self):
        def before():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            os.close(0)

        self.expect(self.examine(before=before)["self_test"], "ok")


if __name__ == "__main__":
    unittest.main()
