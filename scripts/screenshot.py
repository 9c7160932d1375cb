"""Makes the README's picture of the HTML report from a trace.

After ./dev test, which installs the browser:

    .deps/venv/bin/python scripts/screenshot.py TRACE docs/report.png
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, Page, Playwright, sync_playwright

BROWSERS = ("chromium-headless-shell", "chromium", "google-chrome")
WIDTH = 1200


def launch_browser(playwright: Playwright) -> Browser:
    """The system's own, which resolves no host name; Playwright's would be a download."""
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        raise FileNotFoundError(f"found none of {', '.join(BROWSERS)}; ./dev test installs one")
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return playwright.chromium.launch(executable_path=path, args=[rules])


def zoom(page: Page, seconds: list[float]) -> None:
    """Drags across the timeline."""
    point_at = """(seconds) => {
        const canvas = document.querySelector("#chart canvas");
        const { left, top } = canvas.getBoundingClientRect();
        return [left + Chart.getChart(canvas).scales.x.getPixelForValue(seconds * 1e9), top + 100];
    }"""
    first, last = (page.evaluate(point_at, time) for time in seconds)
    page.mouse.move(*first)
    page.mouse.down()
    page.mouse.move(*last)
    page.mouse.up()
    page.evaluate("document.activeElement.blur()")


def photograph(report: Path, picture: Path, seconds: list[float] | None) -> None:
    with sync_playwright() as playwright:
        page = launch_browser(playwright).new_page(viewport={"width": WIDTH, "height": 2000})
        page.goto(report.as_uri())
        page.locator("#flame").wait_for()
        # A trace from another machine warns of each library that this one lacks.
        page.add_style_tag(content="#warnings { display: none }")
        if seconds:
            zoom(page, seconds)
        bottom = page.evaluate("document.querySelector('.pair').getBoundingClientRect().bottom")
        page.screenshot(path=picture, clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 10})


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes a picture of the HTML report.")
    parser.add_argument("trace", help="a trace, or a folder of them")
    parser.add_argument("picture", type=Path, help="the PNG file to write")
    parser.add_argument("--command", default=Path(__file__).parents[1] / "build/bin/hbmshim")
    parser.add_argument("--symbols", help="as for hbmshim report")
    parser.add_argument("--zoom", type=float, nargs=2, metavar=("FROM", "TO"), help="in seconds")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.html"
        command = [arguments.command, "report", "--html", report, arguments.trace]
        if arguments.symbols:
            command += ["--symbols", arguments.symbols]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        photograph(report, arguments.picture, arguments.zoom)


if __name__ == "__main__":
    main()
