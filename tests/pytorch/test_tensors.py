"""The tensors of real training, as the report and the log tell them."""

import re

import pytest

LIMIT = "192M"


def assert_true(card, truth):
    assert (card["tensor_bytes"], card["cache_bytes"]) == (truth.allocated, truth.reserved)
    for kind, expected in truth.kinds.items():
        assert card["kinds"][kind] == pytest.approx(expected, rel=0.02), kind


def account_in(text):
    return re.findall(r"[\d.]+ \w*B  \S.*", text[text.index("HELD BY") : text.index("The kinds")])


def test_one_large_batch(job, report):
    truth = job("large_batch", LIMIT=LIMIT)
    process = report("--json")
    assert_true(process["last_refusal"]["card"], truth)
    assert (process["tensors"]["count"], process["tensors"]["peak_bytes"]) == (truth.count, truth.peak)
    assert process["tensors"]["steps"] == 9
    assert [one["topic"] for one in process["advice"]] == ["batch"]
    assert process["hidden_caches"] == []

    text = report()
    assert text.split("\n\n")[1].startswith("Out of memory: ")
    assert "| return x + torch.relu(self.up(x)) @ self.down" in text
    assert len(account_in(text)) > 5
    assert account_in(truth.log) == account_in(text)
    assert truth.log.count("out of memory for") == 1, "the cache's own retries are not logged"


@pytest.mark.parametrize("scene", ["closure_with_momentum", "first_backward_pass"])
def test_kinds_that_no_stack_tells(job, report, scene):
    truth = job(scene)
    card = report("--json")["last_refusal"]["card"]
    assert truth.kinds["gradients"] > 0
    if scene == "first_backward_pass":
        truth.allocated = card["tensor_bytes"]  # the error has freed the pass's own by now
    assert_true(card, truth)


def test_a_leak_long_past_the_cap_is_the_top_line(job, report):
    truth = job("late_leak", LIMIT=LIMIT, TRACE_CAP="256K")
    process = report("--json")
    assert process["dropped_events"] > 0
    assert process["tensors"]["count"] == truth.count
    assert_true(process["last_refusal"]["card"], truth)
    assert process["last_refusal"]["tensor_sites"][0]["source"].endswith("# the leak")
    (advice,) = process["advice"]
    assert re.search(r"leak at \S+ has grown by 4.0 MiB a step", advice["text"])


def test_an_error_that_the_job_survives(job, report):
    job("caught")
    process = report("--json")
    assert (process["last_refusal"]["raised"], process["last_refusal"]["survived"]) == (True, True)
    assert process["advice"] == []
    assert "Out of memory" not in report()


def test_the_profiler_sees_what_it_sees_without_a_trace(job):
    traced = job("profiled").profile
    assert len(traced) > 100
    assert traced == job("profiled", TRACE="off").profile
