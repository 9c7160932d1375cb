"""Reads and works the page in the browser."""

import traces

COLOURS = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const counts = {};
    for (let at = 0; at < data.length; at += 4) {
        const colour = `rgb(${data[at]}, ${data[at + 1]}, ${data[at + 2]})`;
        if (data[at + 3] === 255) counts[colour] = (counts[colour] ?? 0) + 1;
    }
    return counts;
}"""
PLOTTED = "() => Chart.getChart(document.querySelector('#chart canvas')).data.datasets.map((one) => one.data)"


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def rows(page, panel):
    cells = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    return page.eval_on_selector_all(f"{panel} tbody tr", cells)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def focused_text(page):
    return page.evaluate("document.activeElement.textContent")


def point_at(page, milliseconds):
    return page.evaluate(
        """(time) => {
            const canvas = document.querySelector("#chart canvas");
            const { left, top } = canvas.getBoundingClientRect();
            return [left + Chart.getChart(canvas).scales.x.getPixelForValue(time), top + 100];
        }""",
        milliseconds * traces.MS,
    )
