"""The pytest plug-in, in pytest runs of programs/budgeted.py."""

import shutil
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

MIB = 1 << 20
SUITE = Path(__file__).parent / "programs/budgeted.py"
TRACED = ["--trace=out", "--pool=grow"]
# By test: the outcome, and the peak in MiB.
EXPECTED = {
    "test_without_cuda": ("passed", 0),
    "test_that_starts_cuda": ("failure", 12),
    "test_without_budget": ("passed", None),
    "test_exactly_within": ("passed", 8),
    "test_brief_peak": ("failure", 40),
    "test_tensors_in_an_old_segment": ("failure", 24),
    "test_tensor_in_a_new_segment": ("passed", 6),
    "test_child": ("failure", 24),
    "test_own_failure": ("failure", None),
    "test_own_skip": ("skipped", None),
    "test_bad_size": ("failure", None),
    "test_no_size": ("failure", None),
    "test_inherits": ("failure", 2),
    "test_lifts": ("passed", None),
    "test_long": ("passed", 1),
}


def run_suite(machine, *options, **others):
    shutil.copy(SUITE, machine.folder)
    words = ["-m", "pytest", SUITE.name, "--strict-markers", "--junitxml=results.xml", *options]
    output = machine.python(*words, **others).stdout
    outcomes, texts = {}, {}
    for case in ElementTree.parse(machine.folder / "results.xml").iter("testcase"):
        end = next((part for part in case if part.tag != "properties"), None)
        peak = case.find(".//property[@name='gpu_peak_bytes']")
        outcomes[case.get("name")] = (
            "passed" if end is None else end.tag,
            None if peak is None else int(peak.get("value")) / MIB,
        )
        texts[case.get("name")] = "" if end is None else end.text
    return SimpleNamespace(output=output, outcomes=outcomes, texts=texts)


def place_of(source):
    lines = [line.strip() for line in SUITE.read_text().splitlines()]
    return f"budgeted.py:{lines.index(source) + 1}"


@pytest.fixture(scope="module")
def suite(new_machine):
    return run_suite(new_machine(), shim=TRACED, status=1)


def test_each_test_is_judged_by_its_own_peak(suite):
    assert suite.outcomes == EXPECTED


def test_a_failure_names_the_lines_that_held_the_peak(suite):
    text = suite.texts["test_brief_peak"]
    assert text.startswith("The GPU memory budget of 32.0 MiB was exceeded by 8.0 MiB: the test held 40.0")
    table = text[text.index("CALL SITE") :].splitlines()[1:]
    assert len(table) == 4
    for size, source, row in (
        ("30.0 MiB", "scratch = card.allocate(30)", 0),
        ("10.0 MiB", "weights = card.allocate(10)", 2),
    ):
        assert size in table[row] and place_of(source) in table[row]
        assert table[row + 1].endswith(f"| {source}")

    text = suite.texts["test_tensors_in_an_old_segment"]
    assert place_of("cache.drop(cache.tensor(20))") in text[text.index("TENSORS") : text.index("BLOCKS")]
    assert place_of("small = card.allocate(4)") in text[text.index("BLOCKS") :]
    assert "a process that the test started held 24.0 MiB" in suite.texts["test_child"]


def test_other_failures_keep_their_causes(suite):
    assert "KeyError: 'its own'" in suite.texts["test_own_failure"]
    assert "'lots' is not a size" in suite.texts["test_bad_size"]
    assert "takes one size" in suite.texts["test_no_size"]


def test_xdist_workers_do_not_count_each_other(machine):
    # Without the one test that needs another to have run before it.
    run = run_suite(machine, "-n2", "-k", "not brief", shim=TRACED, status=1)
    assert run.outcomes == {name: one for name, one in EXPECTED.items() if "brief" not in name}
    assert "   2.0 MiB     1.0 MiB  budgeted.py::TestClass::test_inherits" in run.output


def test_the_default_budget_yields_to_a_marker(machine):
    (machine.folder / "pytest.ini").write_text("[pytest]\ngpu_budget = 249M\n")
    run = run_suite(machine, "-k", "without_budget or lifts or exactly", shim=TRACED, status=1)
    assert run.outcomes == {
        "test_without_budget": ("failure", 250),
        "test_exactly_within": ("passed", 8),
        "test_lifts": ("passed", None),
    }


def test_a_test_whose_events_were_dropped_does_not_pass(machine):
    run = run_suite(machine, "-k", "test_long", shim=[*TRACED, "--trace-cap=64K"], status=1)
    assert "cannot be checked" in run.texts["test_long"]
    assert "--trace-cap" in run.texts["test_long"]


@pytest.mark.parametrize(
    ("shim", "action", "outcome", "cause"),
    [
        (None, [], "failure", "hbmshim is not loaded"),
        ([], ["--gpu-budget-untraced=skip", "-rs"], "skipped", "hbmshim runs without a trace"),
        ([*TRACED, "--disable"], ["--gpu-budget-untraced=warn"], "passed", "hbmshim is disabled"),
    ],
)
def test_a_budget_that_cannot_be_measured_is_never_silent(machine, shim, action, outcome, cause):
    run = run_suite(
        machine, *action, "-k", "exactly or own_skip", shim=shim, status=int(outcome == "failure")
    )
    assert run.outcomes == {"test_exactly_within": (outcome, None), "test_own_skip": ("skipped", None)}
    assert f"was not checked: {cause}. Run: " in run.output
    assert "-m hbmshim run --trace out -- " in run.output


def test_a_bad_option_stops_the_run(machine):
    assert "'2X' is not a size" in machine.python("-m", "pytest", "--gpu-budget=2X", status=4).stderr


def test_unused_it_loads_and_prints_nothing(machine):
    (machine.folder / "test_plain.py").write_text(
        "import sys\n"
        "def test_plain(request):\n"
        "    assert 'hbmshim.pytest_plugin' in sys.modules and 'hbmshim._measure' not in sys.modules\n"
        "    assert request.node.user_properties == []\n"
    )
    done = machine.python("-m", "pytest", "-q", "-Werror")
    assert (len(done.stdout.splitlines()), done.stderr) == (2, "")
