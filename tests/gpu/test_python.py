"""The Python module and the pytest plug-in, with PyTorch's cache on."""

import os
import shutil
import sys
from xml.etree import ElementTree

import pytest
from harness.build import REPOSITORY
from harness.contender import SYNC
from harness.process import Process
from harness.units import MIB
from matrix import COMMON
from reports import only_process

from scripts import PYTHON_SECONDS, WORKLOADS, needs_package


@needs_package("torch")
@pytest.mark.usefixtures("idle_card")
def test_budgets_count_each_tests_own_tensors(tmp_path):
    # A copy, so that this folder's conftest.py does not apply to it.
    suite = shutil.copy(WORKLOADS / "torch_budgets.py", tmp_path)
    results = tmp_path / "results.xml"
    contender = SYNC.with_variables(
        **COMMON,
        HBMSHIM_POOL="grow",
        HBMSHIM_TRACE=str(tmp_path / "trace"),
        PYTHONPATH=os.pathsep.join(filter(None, [str(REPOSITORY / "python"), os.environ.get("PYTHONPATH")])),
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    options = ["-p", "hbmshim.pytest_plugin", "--durations=0", f"--junitxml={results}"]
    with Process([sys.executable, "-m", "pytest", *options, str(suite)], contender) as process:
        outcome = process.wait(PYTHON_SECONDS)
    print(outcome.stdout, outcome.stderr, sep="\n")
    assert outcome.status == 1
    outcome.require_pool_use()

    cases = {case.get("name"): case for case in ElementTree.parse(results).iter("testcase")}
    assert len(cases) == 6
    assert [name for name, case in cases.items() if case.find("failure") is not None] == ["test_brief_peak"]

    def figure(test, name="gpu_peak_bytes"):
        return int(cases[test].find(f".//property[@name='{name}']").get("value"))

    assert figure("test_starts_cuda") == pytest.approx(64 * MIB, abs=2 * MIB)
    assert figure("test_starts_cublas") == pytest.approx(8 * MIB, abs=2 * MIB)
    assert figure("test_brief_peak") == pytest.approx(384 * MIB, abs=2 * MIB)
    assert figure("test_training") == pytest.approx(figure("test_training", "pytorchs_peak"), rel=0.01)

    table = cases["test_brief_peak"].find("failure").text.split("CALL SITE")[1]
    assert table.index("| scratch = torch.empty(") < table.index("| weights = torch.empty(")
    assert "torch.full(" not in table
    assert "training" in [one["name"] for one in only_process(tmp_path / "trace")["tensors"]["ranges"]]
