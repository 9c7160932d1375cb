"""The devices of `hbmshim cdi` under real podman, as docs/containers.md uses them."""

import json
import re
import shutil

import pytest
from job import MIB, OUT_OF_MEMORY
from podman import Node

ALICE, BOB = 2001, 2002
# The card has no room for two of them.
BLOCK = 560 * MIB
# A holder in another network namespace notices a request late, and later still on a busy machine.
PATIENT = ("--wait", "40s")


class Machine(Node):
    def __init__(self, prefix):
        super().__init__(cards="1G")
        self.command = prefix / "bin/hbmshim"

    def hbmshim(self, *words, status=0):
        return self.run(self.command, *words, status=status)

    def device(self, name, *settings):
        """Writes it, and returns the option that asks for it."""
        printed = self.hbmshim("cdi", name, *settings).stdout
        return "=".join(printed.split()[-2:])

    def container(self, *options, **rest):
        return self.puppet(options=options, **rest)

    def groups(self):
        return json.loads(self.hbmshim("status", "--json").stdout)["groups"]

    def limits(self):
        return {group["name"]: group["devices"][0]["limit_bytes"] // MIB for group in self.groups()}


@pytest.fixture
def machine(prefix):
    with Machine(prefix) as node:
        yield node


def new_block(puppet):
    """Only its start is written, as copying the rest would just take time."""
    block = puppet.run("allocate", BLOCK)
    puppet.run("stamp", block, MIB, 1)
    return block


def is_intact(puppet, block):
    return puppet.run("has_stamp", block, MIB, 1)


def card_of(puppet):
    return puppet.run("card_size")[0] // MIB


def test_two_containers_with_separate_limits_hand_memory_to_each_other(machine):
    turns = ("--swap", "1G", "--swap-after", "0", *PATIENT)
    first = machine.container(machine.device("small", "--limit", "768M", *turns), user=ALICE)
    second = machine.container(machine.device("896M", "--limit", "896M", *turns), user=BOB)
    assert (card_of(first), card_of(second)) == (768, 896)
    assert first.attempt("allocate", 800 * MIB) == [OUT_OF_MEMORY]

    mine = new_block(first)
    theirs = new_block(second)
    assert first.run("held") < BLOCK < second.run("held")
    assert is_intact(first, mine)
    assert second.run("held") < BLOCK < first.run("held")
    assert is_intact(second, theirs)


def test_each_container_has_its_own_limit_and_exec_shares_it(machine):
    device = machine.device("small", "--limit", "448M")
    first = machine.container(device, "--name=first", "--ipc=host", "--pid=host")
    second = machine.container(device, "--ipc=host", "--pid=host")
    first.run("allocate", 256 * MIB)
    second.run("allocate", 256 * MIB)

    entered = machine.launch(["podman", "exec", "--interactive", f"--user={BOB}", "first"])
    assert card_of(entered) == 448
    assert entered.attempt("allocate", 256 * MIB) == [OUT_OF_MEMORY]
    assert "the group 'small-" in entered.end()
    assert list(machine.limits().values()) == [448, 448]


def test_a_named_group_is_one_limit_for_several_containers(machine):
    device = machine.device("team", "--limit", "512M", "--group", "team", "--share-group")
    machine.container(device, user=ALICE).run("allocate", 256 * MIB)
    assert machine.container(device, user=BOB).attempt("allocate", 256 * MIB) == [OUT_OF_MEMORY]
    assert machine.limits() == {"team": 512}


@pytest.mark.parametrize("setting", ["", "/var/lib/hbmshim", "/dev/shm/quota-%u"])
def test_the_machine_sees_and_steers_a_container(machine, setting):
    machine.write("/etc/hbmshim.conf", f"runtime_dir = {setting}\n")
    puppet = machine.container(machine.device("small", "--limit", "512M"), "--name=job", user=ALICE)
    ((group, limit),) = machine.limits().items()
    assert re.fullmatch("small-[0-9a-f]{8}", group)
    assert limit == 512
    assert re.search(rf'limit_bytes{{group="{group}".*}} {512 * MIB}\n', machine.hbmshim("metrics").stdout)
    assert group in machine.run("podman", "exec", "job", "/opt/hbmshim/bin/hbmshim", "status").stdout

    machine.hbmshim("limit", group, "384M")
    assert card_of(puppet) == 384


def test_an_urgent_job_of_the_machine_takes_room_from_a_container(machine):
    puppet = machine.container(
        machine.device("batch", "--limit", "768M", "--swap", "1G", "--swap-after", "1h")
    )
    block = new_block(puppet)
    urgent = machine.launch([machine.command, "run", "--priority", "1", *PATIENT, "--"])
    new_block(urgent)
    assert puppet.run("held") < BLOCK
    urgent.end()
    assert is_intact(puppet, block)


def test_a_locked_down_container_keeps_its_gpu_device_and_its_own_preload(machine):
    edits = {"env": ["NVIDIA_VISIBLE_DEVICES=void"], "deviceNodes": [{"path": "/dev/null"}]}
    gpus = {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [{"name": "0", "containerEdits": edits}],
    }
    machine.write("/etc/cdi/nvidia.json", json.dumps(gpus))
    devices = ["--device=nvidia.com/gpu=0", machine.device("small", "--limit", "512M")]
    locks = ["--read-only", "--cap-drop=all", "--security-opt=no-new-privileges"]
    line = machine.podman_run(variables={"LD_PRELOAD": "libanl.so.1"}, user=ALICE, options=devices + locks)
    script = 'grep -q libanl /proc/self/maps && test "$NVIDIA_VISIBLE_DEVICES" = void && exec "$0"'
    puppet = machine.launch([*line, "sh", "-c", script])
    assert card_of(puppet) == 512
    assert puppet.end() == ""


def test_raising_a_container_above_its_device_gives_a_warning(machine):
    puppet = machine.container(machine.device("small", "--limit", "512M"))
    (group,) = machine.limits()
    assert "still has 512.0 MiB" in machine.hbmshim("limit", group, "768M").stderr
    assert card_of(puppet) == 512


def test_the_containers_variables_can_only_lower_the_limit(machine):
    device = machine.device("small", "--limit", "512M")
    assert card_of(machine.container(device, variables={"HBMSHIM_LIMIT": "256M"})) == 256
    greedy = machine.container(device, variables={"HBMSHIM_LIMIT": "1G", "HBMSHIM_DISABLE": "1"})
    assert card_of(greedy) == 512
    assert "the limit is lowered" in greedy.end()


def test_a_device_without_a_limit_takes_each_containers_own(machine):
    device = machine.device("any")
    for limit in ("256M", "384M"):
        machine.container(device, variables={"HBMSHIM_LIMIT": limit})
    assert sorted(machine.limits().values()) == [256, 384]


def test_rootless_containers_of_two_users(machine):
    device = machine.device("small", "--limit", "768M", *PATIENT)
    first, second = (
        machine.launch(machine.podman_run(options=[device], rootless=uid)) for uid in (ALICE, BOB)
    )
    assert (card_of(first), card_of(second)) == (768, 768)
    groups = {group["uid"]: group["name"] for group in machine.groups()}
    assert sorted(groups) == [ALICE, BOB]

    block = new_block(first)
    machine.hbmshim("suspend", groups[ALICE])
    assert first.run("held") < BLOCK
    machine.hbmshim("resume", groups[ALICE])
    assert is_intact(first, block)


def test_the_device_outlasts_a_reboot(machine):
    device = machine.device("small", "--limit", "512M")
    machine.container(device).end()
    for entry in machine.path("/dev/shm").iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    assert card_of(machine.container(device)) == 512


def test_the_command_warns_of_a_meeting_place_that_is_too_wide_or_does_not_last(machine):
    assert "all of this machine's /dev/shm" in machine.hbmshim("cdi", "small").stderr

    machine.write("/etc/hbmshim.conf", "runtime_dir = /run/hbmshim/\n")
    machine.write("/etc/tmpfiles.d/hbmshim.conf", "d /run/hbmshim-other 1777 root root\n")
    line, file = re.search("add the line '(.*)' to (.*)", machine.hbmshim("cdi", "small").stderr).groups()
    assert line == 'd "/run/hbmshim" 1777 root root'
    machine.write(file, line + "\n")
    assert machine.hbmshim("cdi", "small").stderr == ""


def test_the_form_without_cdi(machine, prefix):
    (library,) = prefix.glob("lib*/libhbmshim.so")
    mounts = [
        "--volume=/dev/shm:/run/hbmshim",
        f"--mount=type=bind,src={library},dst=/opt/libhbmshim.so,readonly",
    ]
    variables = {
        "LD_PRELOAD": "/opt/libhbmshim.so",
        "HBMSHIM_LIMIT": "512M",
        "HBMSHIM_GROUP": "serve-%c",
        "HBMSHIM_RUNTIME_DIR": "/run/hbmshim",
    }
    for _ in range(2):
        assert card_of(machine.container(*mounts, variables=variables)) == 512
    assert list(machine.limits().values()) == [512, 512]
