"""The scripts of deploy/slurm as the prologs of a real Slurm.

Node n1 has a card of 8 GiB in 16 shards of the type big, and one of 2 GiB in 8 of the type small.
Node n2 has one of 4 GiB in 4 shards. job_container/tmpfs gives each job its own /dev/shm and /tmp.
"""

import json
import tempfile
from pathlib import Path

import pytest
from job import MIB, OUT_OF_MEMORY, Puppet
from slurm_cluster import LIBRARY, NVIDIA_SMI, PUPPET, SCRIPTS, Cluster, eventually

GIB = 1024 * MIB
CONFIG = "/etc/hbmshim-slurm.conf"
SIZE = f"printf 'start\\ncard_size\\n' | {PUPPET} | tail -n 1 | cut -d ' ' -f 2"
SIZE_OF_EACH = f"for card in 0 1; do export CUDA_VISIBLE_DEVICES=$card; {SIZE}; done"
VARIABLES = 'echo "${LD_PRELOAD-none} ${HBMSHIM_GRANT-none}"'
# Each task takes the lines of input that begin with its rank.
BY_RANK = ["sh", "-c", 'sed -un "s/^$SLURM_PROCID //p" | $0']


def configure(cluster, text=""):
    cluster.write(CONFIG[1:], "slurm_bin = /srv/slurm/bin\n" + text)


@pytest.fixture(scope="module")
def servers(prefix):
    with tempfile.TemporaryDirectory(prefix="hbmshim-slurm-") as folder:
        cluster = Cluster(Path(folder), prefix)
        try:
            cluster.wait_until_idle()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def slurm(servers):
    configure(servers)
    yield servers
    servers.run("root", "scancel", "--user=alice")
    (servers.folder / "etc/hbmshim.conf").unlink(missing_ok=True)
    # A node that a prolog has drained never gets there.
    servers.wait_until_idle()


@pytest.fixture
def srun(slurm):
    """Starts a puppet as a job or a step."""
    puppets = []

    def start(user, *options, **variables):
        launcher = [*slurm.as_user(user), "srun", "--quiet", *options]
        # On a loaded machine, a pool that is mapped ahead may not make way in time.
        variables["HBMSHIM_POOL"] = "grow"
        puppets.append(Puppet(slurm.environment | variables, launcher=launcher, build=Path("/srv/build")))
        return puppets[-1]

    yield start
    for puppet in puppets:
        if puppet.process.returncode is None:
            puppet.end()


def shell(slurm, options, script, **variables):
    return slurm.run("alice", "srun", *options.split(), "sh", "-c", script, **variables)


def batch(slurm, options, script, tasks=1, **variables):
    """The output of each job. `sbatch --wait` would sleep for seconds."""
    outputs = Path(tempfile.mkdtemp(dir=slurm.folder / "work"))
    outputs.chmod(0o777)
    line = ["sbatch", f"--output={outputs.name}/%j", *options.split()]
    slurm.run("alice", *line, feed=f"#!/bin/sh\n{script}\necho ended\n", **variables)

    def texts():
        found = [path.read_text() for path in outputs.iterdir()]
        return found if sum(text.endswith("ended\n") for text in found) == tasks else None

    found = eventually(texts)
    assert found, slurm.logs()
    return sorted(text.removesuffix("ended\n") for text in found)


def sizes(output):
    return [int(line) for line in output.splitlines() if line.isdigit()]


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ("--gres=shard:big:3", 1536 * MIB),
        ("--gres=shard:small:3", 768 * MIB),
        ("--gres=shard:3 -w n2", 3 * GIB),
    ],
)
def test_a_job_gets_its_share_of_the_card_that_it_is_on(srun, options, share):
    job = srun("alice", *options.split())
    job.run("start")
    assert job.run("card_size")[0] == share
    job.run("allocate", share - 256 * MIB)
    assert job.attempt("allocate", 256 * MIB) == [OUT_OF_MEMORY]


def test_a_job_on_two_cards_has_its_own_share_of_each(slurm):
    assert sizes(shell(slurm, "--gres=shard:big:1,shard:small:6", SIZE_OF_EACH)) == [512 * MIB, 1536 * MIB]


def test_the_tasks_of_a_job_share_its_limit(srun):
    job = srun("alice", "--gres=shard:big:2", "--ntasks=2", *BY_RANK)
    for rank in (0, 1):
        job.run(rank, "start")
    block = job.run(0, "allocate", 600 * MIB)
    assert job.attempt(1, "allocate", 600 * MIB) == [OUT_OF_MEMORY]
    job.run(0, "free", block)
    assert eventually(lambda: job.attempt(1, "allocate", 600 * MIB)[0] == 0)


def test_a_small_step_that_comes_first_does_not_shrink_the_job(slurm, srun):
    job = slurm.attempt("alice", "salloc", "--no-shell", "--gres=shard:big:4", "--ntasks=2").stderr
    step = ["--jobid=" + job.split("Granted job allocation ")[1].split()[0], "--ntasks=1", "--exact"]
    small = srun("alice", *step, "--gres=shard:big:1")
    small.run("start")
    small.run("allocate", 300 * MIB)
    large = srun("alice", *step, "--gres=shard:big:3")
    large.run("start")
    large.run("allocate", 1200 * MIB)
    assert large.attempt("allocate", 500 * MIB) == [OUT_OF_MEMORY]


def test_each_node_of_a_job_has_its_own_share(slurm):
    output = shell(slurm, "--nodes=2 --gres=shard:2", f'echo "$SLURMD_NODENAME/$SLURM_STEP_GPUS $({SIZE})"')
    shares = {"n1/0": GIB, "n1/1": 512 * MIB, "n2/0": 2 * GIB}
    found = {card: int(size) for card, size in map(str.split, output.splitlines())}
    assert len(found) == 2
    assert found.items() <= shares.items()


def test_each_task_of_an_array_has_only_its_own_shards(slurm):
    # They wait for each other, so that Slurm lists the first as running when the second's prolog asks.
    meet = "touch array-$SLURM_ARRAY_TASK_ID; until [ -e array-0 ] && [ -e array-1 ]; do sleep 0.1; done"
    assert batch(slurm, "--array=0-1 --gres=shard:big:2", f"{meet}; {SIZE}", tasks=2) == [f"{GIB}\n"] * 2


def test_the_components_of_a_heterogeneous_job_get_their_shares(slurm):
    output = shell(slurm, "--gres=shard:big:1 : --gres=shard:2 -w n2", SIZE)
    assert sorted(sizes(output)) == [512 * MIB, 2 * GIB]


def test_an_urgent_job_takes_room_from_another_users_that_allows_swap(slurm, srun):
    # With that swap_after, the first job counts as busy all along.
    configure(
        slurm,
        "overbook = 200%\n[partition batch]\nswap = 2G\nswap_after = 1h\n[partition urgent]\npriority = 5\n",
    )
    shards = "--gres=shard:small:4"
    low = srun("alice", "--partition=batch", shards, HBMSHIM_SWAP="none", HBMSHIM_PRIORITY="9")
    low.run("start")
    assert low.run("card_size")[0] == 2 * GIB
    block = low.new_block(256 * MIB)
    wanted = 2 * GIB - 320 * MIB

    pretender = srun("bob", shards, "env", "HBMSHIM_PRIORITY=99", SLURM_JOB_PARTITION="urgent")
    pretender.run("start")
    assert pretender.attempt("allocate", wanted) == [OUT_OF_MEMORY]
    assert "priority is held" in pretender.end()

    urgent = srun("bob", "--partition=urgent", shards, HBMSHIM_WAIT="2m")
    urgent.run("start")
    urgent.run("allocate", wanted)
    assert low.run("held", 1) < 256 * MIB

    cards = {
        "LD_LIBRARY_PATH": "/srv/build/sim",
        "CUDASIM_STATE": "/srv/cards-n1",
        "CUDASIM_DEVICES": "8G,2G",
    }
    status = slurm.on_node(
        "n1", "/srv/prefix/bin/hbmshim", "status", "--json", HBMSHIM_RUNTIME_DIR="/run/hbmshim", **cards
    )
    assert sorted(group["user"] for group in json.loads(status)["groups"]) == ["alice", "bob"]

    urgent.end()
    assert low.run("has_stamp", block, 256 * MIB, 1)


def test_variables_can_lower_the_limit_and_not_raise_it(slurm):
    script = f"""
        {SIZE}
        (export HBMSHIM_LIMIT=none HBMSHIM_GROUP=mine HBMSHIM_DISABLE=1; {SIZE})
        /srv/prefix/bin/hbmshim run --limit 100% -- sh -c "{SIZE}"
        (export HBMSHIM_LIMIT=300M; {SIZE})
        HBMSHIM_GRANT=/dev/null SLURM_SHARDS_ON_NODE=16 srun sh -c "{SIZE}"
    """
    (output,) = batch(slurm, "--gres=shard:big:2", script, HBMSHIM_LIMIT="8G")
    assert sizes(output) == [GIB, GIB, GIB, 300 * MIB, GIB], output


@pytest.mark.parametrize("options", ["--gres=gpu:big:1", "--ntasks=1"])
def test_a_job_without_shards_is_left_alone_even_if_one_with_shards_submitted_it(slurm, options):
    inherited = {"LD_PRELOAD": f"libm.so.6:{LIBRARY}", "HBMSHIM_GRANT": "/run/hbmshim-slurm/1/grant.conf"}
    assert shell(slurm, options, VARIABLES, **inherited) == "libm.so.6 none\n"
    assert shell(slurm, options, VARIABLES, LD_PRELOAD=LIBRARY) == f"{LIBRARY} none\n"


def test_other_preloads_and_the_sites_task_prolog_still_count(slurm):
    shard, preload = "--gres=shard:big:1", "echo $LD_PRELOAD"
    assert shell(slurm, shard, preload, LD_PRELOAD=f"{LIBRARY} libm.so.6") == f"libm.so.6:{LIBRARY}\n"
    assert shell(slurm, shard, preload, SITE_PRELOAD="librt.so.1") == f"librt.so.1:{LIBRARY}\n"
    assert slurm.attempt("alice", "srun", shard, "true", SITE_STATUS="7").returncode == 7


def test_the_users_shell_setup_does_not_reach_the_task_prolog(slurm):
    slurm.write("work/profile", "exit 0\n")
    export = "--export=BASH_ENV=/srv/work/profile,PATH=/nowhere"
    output = slurm.run("alice", "srun", "--gres=shard:big:1", export, "/usr/bin/printenv", "LD_PRELOAD")
    assert output == f"{LIBRARY}\n"


def test_a_bad_config_stops_only_jobs_with_shards_and_drains_no_node(slurm):
    configure(slurm, "[partition urgent]\r\npriority = high\r\n")
    message = f"hbmshim: error: {CONFIG}:3: priority: cannot read 'high'"
    done = slurm.attempt("alice", "srun", "--gres=shard:big:1", "echo", "ran")
    assert done.returncode != 0
    assert done.stdout.startswith(message)
    assert "ran\n" not in done.stdout

    slurm.run("alice", "sbatch", "--gres=shard:big:1", "--output=refused", "--wrap=true")
    output = slurm.folder / "work/refused"
    assert eventually(lambda: output.exists() and message in output.read_text())
    assert shell(slurm, "--gres=gpu:big:1", VARIABLES) == "none none\n"


def test_a_config_from_windows_works(slurm):
    slurm.write(
        CONFIG[1:], "\ufeffSlurm-Bin = /srv/slurm/bin\r\n[Partition normal, batch] # all\r\noverbook = '150%'"
    )
    assert sizes(shell(slurm, "--gres=shard:big:2", SIZE)) == [1536 * MIB]


def test_a_full_tmp_on_the_node_costs_no_job_its_limit_or_its_preloads(slurm):
    slurm.on_node("n1", "mount", "--no-mtab", "-t", "tmpfs", "-o", "nr_inodes=1", "full", "/tmp")
    try:
        assert sizes(shell(slurm, "--gres=shard:big:2", SIZE)) == [GIB]
        # At that level bash keeps here-strings in files, as RHEL 8's does.
        inherited = {"BASH_COMPAT": "44", "LD_PRELOAD": "libm.so.6", "HBMSHIM_GRANT": "/run/hbmshim-slurm/1"}
        output = slurm.on_node("n1", f"{SCRIPTS}/task-prolog.sh", **inherited)
        assert output == "export LD_PRELOAD=libm.so.6\nunset HBMSHIM_GRANT\n"
    finally:
        slurm.on_node("n1", "umount", "--no-mtab", "--lazy", "/tmp")


def test_the_epilog_removes_the_record(slurm):
    record = shell(slurm, "--gres=shard:big:1", 'test -f "$HBMSHIM_GRANT" && echo "$HBMSHIM_GRANT"')
    assert record.startswith("/run/hbmshim-slurm/")
    assert eventually(lambda: slurm.on_node("n1", "ls", "/run/hbmshim-slurm") == "")


def test_a_task_is_warned_if_the_prolog_has_not_run(slurm):
    output = slurm.run("alice", f"{SCRIPTS}/task-prolog.sh", SLURM_JOB_ID="77", SLURM_STEP_GPUS="0")
    assert output.startswith("print hbmshim: warning: ")
    assert "/run/hbmshim-slurm/77 is missing" in output


def test_check_accepts_the_shipped_example(slurm, prefix):
    configure(slurm, (prefix / "share/hbmshim/slurm/hbmshim-slurm.conf").read_text())
    # As pam_tmpdir gives root one.
    (slurm.folder / "private").mkdir(0o700)
    assert LIBRARY in slurm.run("root", f"{SCRIPTS}/check.sh", TMPDIR="/srv/private")


def test_check_names_each_mistake_and_its_line(slurm):
    lines = {
        "priorty = 1": "'priorty' is not a key",
        "limit = 1G": "'limit' is not a key",
        "overbook = 2": "overbook: cannot read '2'",
        "swap 4G": "cannot read 'swap 4G'",
        "swap =": "swap has no value",
        "turn = soon": "turn: cannot read 'soon'",
        "swap = 20": "swap",
        "[partiton urgent]": "cannot read '[partiton urgent]'",
        "[partition urgnet]": "Slurm has no partition urgnet",
        "slurm_bin = /usr/bin": "slurm_bin must come before",
    }
    configure(slurm, "\r\n".join(lines))
    done = slurm.attempt("alice", f"{SCRIPTS}/check.sh")
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == len(lines), done.stderr
    for number, message in enumerate(lines.values(), start=2):
        assert f"hbmshim: error: {CONFIG}:{number}: {message}" in done.stderr

    slurm.write(CONFIG[1:], "swap = 1G\n".encode("utf-16"))
    assert "save it as UTF-8" in slurm.attempt("alice", f"{SCRIPTS}/check.sh").stderr


def test_check_tells_what_the_machines_config_would_override(slurm):
    configure(slurm, "[partition urgent]\npriority = 5\n")
    slurm.write("etc/hbmshim.conf", "limit = 50%\nmax_priority = 0\n")
    done = slurm.attempt("root", f"{SCRIPTS}/check.sh")
    assert done.returncode == 1
    assert "since /etc/hbmshim.conf sets a limit" in done.stderr
    assert "priority is held to the one in /etc/hbmshim.conf" in done.stderr


def replace_scontrol(slurm, script):
    slurm.write("other/scontrol", f"#!/bin/sh\n{script}\n", 0o755)
    slurm.write("other/nvidia-smi", NVIDIA_SMI, 0o755)
    return "slurm_bin = /srv/other\n"


def test_a_newer_slurms_counts_and_a_qos(slurm):
    """Debian's Slurm has another form for shards, and no QOS without a database."""
    listing = "\n".join(
        [
            "JobId=$4 JobName=a QOS=top",
            "   Priority=1 Nice=0 Account=(null) QOS=high",
            "   Partition=batch AllocNode:Sid=localhost:0",
            "     Nodes=n1 CPU_IDs=0 Mem=0 GRES=shard:big:3(3/16,0/8),shard:small:0(0/16,0/8)",
            "   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0",
            "   Comment=two lines\n   Priority=1 Nice=0 QOS=top",
        ]
    )
    config = "priority = 1\nturn = 5s\n[qos HIGH]\npriority = 3\n[qos top]\npriority = 4\n"
    config += "[partition batch]\npriority = 2\nswap = 1G\n"
    configure(slurm, replace_scontrol(slurm, f'echo "{listing}"') + config)
    output = shell(slurm, "--gres=shard:big:1", f'{SIZE}; cat "$HBMSHIM_GRANT"')
    assert sizes(output) == [1536 * MIB]
    assert {"priority = 3", "swap = 1G", "turn = 5s"} <= set(output.splitlines())


def test_components_on_one_node_add_up(slurm):
    """Slurm's backfill wants a node for each component, so no real job on this cluster gets there."""
    resources = ("shard:big:1(1/16,0/8)", "shard:big:2(2/16,0/8)", "gpu:small:1(IDX:1)")
    listing = "".join(
        f"JobId=900{offset} HetJobId=$4 HetJobOffset={offset}\n     Nodes=n1 CPU_IDs=0 Mem=0 GRES={gres}\n"
        for offset, gres in enumerate(resources)
    )
    configure(slurm, replace_scontrol(slurm, f'echo "{listing}"'))
    assert sizes(shell(slurm, "--gres=shard:big:1", SIZE_OF_EACH)) == [1536 * MIB, 2 * GIB]


def test_a_job_runs_with_a_warning_if_the_controller_cannot_be_asked(slurm):
    configure(slurm, replace_scontrol(slurm, "echo Socket timed out >&2; exit 1"))
    warning, variables = shell(slurm, "--gres=gpu:big:1", VARIABLES).splitlines()
    assert warning.startswith("hbmshim: warning: ")
    assert warning.endswith("failed: Socket timed out")
    assert variables == "none none"
