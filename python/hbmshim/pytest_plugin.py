"""Gives a test a budget of GPU memory: `@pytest.mark.gpu_budget("2G")`.

pytest loads this wherever the package is installed. So it does nothing for a test without a budget, imports
what it measures with only for one that has, and uses nothing that pytest 6 lacks.
"""

from __future__ import annotations

import shlex
import sys
from typing import TYPE_CHECKING, Any

import pytest

from hbmshim._sizes import parse_size, size_text

if TYPE_CHECKING:
    from collections.abc import Generator

    from pluggy import Result

    from hbmshim._measure import Measurement, Peak

IF_UNTRACED = ("fail", "skip", "warn")
ROWS_IN_SUMMARY = 10


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hbmshim", "GPU memory budgets")
    for name, metavar, text in (
        ("gpu_budget", "SIZE", "The GPU memory budget of tests that have no gpu_budget marker, such as 2G"),
        ("gpu_budget_untraced", "ACTION", "Outside of hbmshim run --trace: fail (default), skip or warn"),
    ):
        group.addoption("--" + name.replace("_", "-"), dest=name, metavar=metavar, help=text)
        parser.addini(name, text)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "gpu_budget(size): fail if the test allocates more GPU memory at one time, such as '2G'"
    )
    try:
        _default_budget(config)
    except ValueError as error:
        raise pytest.UsageError(f"--gpu-budget: {error}") from None
    if _if_untraced(config) not in IF_UNTRACED:
        raise pytest.UsageError(f"--gpu-budget-untraced is {_if_untraced(config)!r}; give fail, skip or warn")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Result[None], None]:
    try:
        budget = _budget_of(item)
    except ValueError as error:
        _end_with(pytest.fail.Exception(f"gpu_budget: {error}", pytrace=False), (yield))
        return
    if budget is None:
        yield
        return

    from hbmshim._measure import Measurement

    with Measurement(f"test {item.nodeid}") as measurement:
        outcome = yield
    # The verdict comes last, so that a test which fails, or skips itself for want of a GPU, says that.
    if outcome.excinfo is None:
        try:
            _judge(item, budget, measurement)
        except (pytest.fail.Exception, pytest.skip.Exception, Warning) as verdict:
            _end_with(verdict, outcome)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    # Under pytest-xdist, only what the reports carry reaches this process.
    rows, notes = [], set()
    for outcome in ("passed", "failed", "xfailed", "xpassed"):
        for report in terminalreporter.stats.get(outcome, ()):
            properties = getattr(report, "user_properties", ())
            notes |= {value for name, value in properties if name == "gpu_budget_note"}
            figures = {name: value for name, value in properties if str(name).startswith("gpu_")}
            if "gpu_peak_bytes" in figures and "gpu_budget_bytes" in figures:
                rows.append((figures["gpu_peak_bytes"], figures["gpu_budget_bytes"], report.nodeid))
    if not rows:
        return
    rows.sort(key=lambda row: (-row[0] / max(row[1], 1), row[2]))
    shown = rows if config.getoption("verbose") > 0 else rows[:ROWS_IN_SUMMARY]
    terminalreporter.section("GPU memory budgets")
    terminalreporter.line(f"{'PEAK':>10}  {'BUDGET':>10}  TEST")
    for peak, budget, name in shown:
        terminalreporter.line(f"{size_text(peak):>10}  {size_text(budget):>10}  {name}", red=peak > budget)
    if len(shown) < len(rows):
        terminalreporter.line(f"{len(rows) - len(shown)} more used less of their budgets; -v shows all")
    for note in sorted(notes):
        terminalreporter.line(f"Note: {note}", yellow=True)


def _setting(config: pytest.Config, name: str) -> Any:
    option = config.getoption(name)
    return option if option is not None else config.getini(name) or None


def _if_untraced(config: pytest.Config) -> str:
    return str(_setting(config, "gpu_budget_untraced") or "fail")


def _budget(size: object) -> int | None:
    return None if size is None or str(size).lower() == "none" else parse_size(size)


def _default_budget(config: pytest.Config) -> int | None:
    return _budget(_setting(config, "gpu_budget"))


def _budget_of(item: pytest.Item) -> int | None:
    marker = item.get_closest_marker("gpu_budget")
    if marker is None:
        return _default_budget(item.config)
    sizes = [*marker.args, *marker.kwargs.values()]
    if len(sizes) != 1 or not set(marker.kwargs) <= {"size"}:
        raise ValueError("the marker takes one size, as in @pytest.mark.gpu_budget('2G')")
    return _budget(sizes[0])


def _end_with(verdict: BaseException, outcome: Result[None]) -> None:
    # Before 1.1, pluggy has no such method, and lets a wrapper raise. Later ones warn of that.
    if not hasattr(outcome, "force_exception"):
        raise verdict
    outcome.force_exception(verdict)


def _judge(item: pytest.Item, budget: int, measurement: Measurement) -> None:
    from hbmshim._measure import NotTracedError, UnreadableError

    try:
        problem = _problem(item, budget, measurement.peaks())
    except UnreadableError as error:
        problem = f"The GPU memory budget cannot be checked: {error}"
    except NotTracedError as error:
        python = shlex.quote(sys.executable)
        command = f"{python} -m hbmshim run --trace out -- {python} -m pytest"
        problem = f"The GPU memory budget was not checked: {error}. Run: {command}"
        action = _if_untraced(item.config)
        if action == "warn":
            item.warn(pytest.PytestWarning(problem))
            return
        if action == "skip":
            raise pytest.skip.Exception(problem) from None
        problem += "\nTo go without, pass --gpu-budget-untraced=skip or --gpu-budget-untraced=warn."
    if problem:
        pytest.fail(problem, pytrace=False)


def _problem(item: pytest.Item, budget: int, peaks: list[Peak]) -> str:
    """Records the figures too. Empty if the test has kept to its budget."""
    highest = max(peaks, key=lambda peak: peak.bytes, default=None)
    item.user_properties += [
        ("gpu_peak_bytes", highest.bytes if highest else 0),
        ("gpu_budget_bytes", budget),
    ]
    item.user_properties += [("gpu_budget_note", text) for peak in peaks for text in peak.hidden_caches]
    if highest is not None and highest.bytes > budget:
        who = "the test" if highest.is_own else "a process that the test started"
        held = ("" if highest.is_complete else "at least ") + size_text(highest.bytes)
        return (
            f"The GPU memory budget of {size_text(budget)} was exceeded by "
            f"{size_text(highest.bytes - budget)}: {who} held {held}\n{highest.holders()}"
        )
    for peak in peaks:
        if not peak.is_complete:
            return (
                f"The GPU memory budget cannot be checked: {peak.trace} lacks some of the test's events. "
                "Raise --trace-cap, and see that the disk has room."
            )
    return ""
