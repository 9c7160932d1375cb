"""Runs the built command, and keeps one browser for all tests."""

import os
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from screenshot import launch_browser

COMMAND = Path(os.environ.get("BUILD_DIR", Path(__file__).parents[2] / "build")) / "bin/hbmshim"


@pytest.fixture
def hbmshim(tmp_path):
    """Runs in the test's folder. A Trace among the arguments is written there first."""

    def run(*arguments, status=0, **options):
        words = [
            one.write(tmp_path / "app.hbmtrace") if hasattr(one, "records") else one for one in arguments
        ]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options}
        done = subprocess.run([COMMAND, *words], cwd=tmp_path, timeout=120, check=False, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield launch_browser(playwright)


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_context(offline=True, viewport={"width": 1200, "height": 1600}) as context:
        context.set_default_timeout(30_000)
        yield context.new_page()


@pytest.fixture
def show(hbmshim, tab, tmp_path):
    """Opens the report. The test fails if the page logs anything, throws, or asks for another file."""
    report = tmp_path / "report.html"
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: request.url == report.as_uri() or problems.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(*arguments):
        hbmshim("report", "--html", report, *arguments)
        tab.goto(report.as_uri())
        tab.wait_for_selector("body[data-loaded]")
        return tab

    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []
