"""A fine-tune that dies of its memory with PyTorch's cache on, against what PyTorch itself knew then."""

import pytest
from harness.contender import SYNC
from matrix import COMMON, EXPANDABLE
from reports import only_process, report, smi_bytes

from scripts import PYTHON_SECONDS, importing, needs_package, script

CACHES = {"default": {}, "expandable": EXPANDABLE}
# The user's line, for each way to run the job.
CALLS = {"loop": "loss = model(", "trainer": "trainer.train()", "lightning": "self.model(**batch)"}
JOBS = [f"{runner}-{cache}" for runner in CALLS for cache in CACHES]

pytestmark = [needs_package(name) for name in ("torch", "transformers", "accelerate", "lightning")]


@pytest.fixture(scope="module")
def jobs(card, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in JOBS}

    def launch(name):
        runner, cache = name.split("-")
        variables = {"HBMSHIM_LIMIT": "15G", "HBMSHIM_TRACE": str(folders[name]), **CACHES[cache]}
        return script("torch_fine_tune.py", runner), SYNC.with_variables(**variables)

    with importing({name: launch(name) for name in JOBS}) as processes:
        yield {name: (processes[name], folders[name]) for name in JOBS}


@pytest.mark.usefixtures("idle_card")
@pytest.mark.parametrize("name", JOBS)
def test_the_account_of_the_fatal_refusal_is_true(jobs, name):
    job, folder = jobs[name]
    job.expect("ready", PYTHON_SECONDS)
    job.resume()
    job.expect("refused", PYTHON_SECONDS)
    shown = smi_bytes()
    outcome = job.wait(30)
    text = report(folder)
    print(outcome.stdout, f"nvidia-smi: {shown}", outcome.log, text[:12_000], sep="\n")
    assert outcome.status == 1
    assert "OutOfMemoryError" in outcome.stderr

    process = only_process(folder)
    refusal = process["last_refusal"]
    card = refusal["card"]
    print("measured", name, card["kinds"], card["total_bytes"])
    assert text.split("\n\n")[1].startswith("Out of memory: ")
    assert (refusal["raised"], refusal["survived"]) == (True, False)
    assert card["tensor_bytes"] == outcome.value("allocated")
    assert card["cache_bytes"] == outcome.value("reserved")
    assert process["tensors"]["peak_bytes"] == outcome.value("peak")
    assert card["total_bytes"] == pytest.approx(shown, rel=0.01)
    for kind in ("weights", "gradients", "optimizer_state"):
        assert card["kinds"][kind] == pytest.approx(outcome.value(kind), rel=0.02), kind
    assert card["kinds"]["workspaces"] > 0
    assert card["kinds"]["other"] < card["tensor_bytes"] / 100

    at_peak = process["tensors"]["cards_at_peak"][0]["kinds"]
    for kind in ("weights", "optimizer_state"):
        assert at_peak[kind] == pytest.approx(outcome.value(kind), rel=0.02), kind
    # PyTorch counts the retry that ends in the error too.
    assert any(one["survived"] for one in process["refusals"]) == (outcome.value("retries") > 1)

    site = next(
        site for site in refusal["tensor_sites"] if CALLS[name.split("-")[0]] in (site["source"] or "")
    )
    assert (
        "LlamaMLP.forward" in [function["function"] for function in site["functions"]]
        or refusal["stack"]["python_missing"]
    )
    account = text[text.index("HELD BY") : text.index("The kinds")].splitlines()
    assert all(row in outcome.log for row in account)
    assert [one["topic"] for one in process["advice"]] == (["stranded"] if name.endswith("default") else [])


@pytest.mark.usefixtures("idle_card")
def test_the_kinds_hold_with_checkpointing_ddp_and_fsdp(tmp_path):
    def launch(way):
        variables = {"HBMSHIM_TRACE": str(tmp_path / way), "HBMSHIM_POOL": "grow", **COMMON}
        return script("torch_wrapped.py", way), SYNC.with_variables(**variables)

    found, truth = {}, {}
    with importing({way: launch(way) for way in ("checkpoint", "ddp", "fsdp")}) as processes:
        for way, process in processes.items():
            outcome = process.wait(PYTHON_SECONDS)
            assert "OutOfMemoryError" in outcome.stderr, outcome.stderr
            card = only_process(tmp_path / way)["last_refusal"]["card"]
            assert outcome.lines("held") == [("tensors", str(card["tensor_bytes"]))], way
            for kind, size in outcome.lines("result"):
                found[way, kind], truth[way, kind] = card["kinds"][kind], int(size)
    assert found == pytest.approx(truth, rel=0.02)
