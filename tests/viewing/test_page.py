"""`hbmshim report --html`, used in a browser."""

import json

import pytest
import traces
from looking import COLOURS, PLOTTED, focused_text, point_at, press, rows, texts
from traces import HOSTILE_SHOWN, MIB


def test_it_opens_at_the_peak(show):
    page = show(traces.training())
    assert texts(page, "#moment") == ["At 3 ms, the peak · event 8 of 15 · in first step"]
    assert texts(page, "#series label") == [
        "Live170 MiB",
        "Pool256 MiB",
        "Held276 MiB",
        "Limit300 MiB",
        "Spilled0 B",
    ]
    live, *_, spilled = page.evaluate(PLOTTED)
    assert [point["y"] // MIB for point in live] == [0, 100, 160, 170, 110, 110, 110, 118, 110, 10, 10]
    assert max(point["y"] for point in spilled) == 6 * MIB
    assert texts(page, "#frames button") == [
        "All 170 MiB",
        "main at train.py:90 110 MiB",
        "load at train.py:10 100 MiB",
        "remember at train.py:30 10 MiB",
        "main at train.py:92 60 MiB",
        "forward at model.py:20 60 MiB",
    ]
    assert rows(page, "#sites")[2] == [
        *("remember at train.py:30", "program", "pool"),
        *("10 MiB", "1", "10 MiB", "10 MiB", "1", "0", "10 MiB"),
    ]
    page.check("#library-frames")
    assert texts(page, "#frames button")[-1] == "linear_forward at linear.py:125 60 MiB"
    assert texts(page, "#bands > span") == [
        *("load at train.py:10100 MiB", "forward at model.py:2060 MiB", "remember at train.py:3010 MiB"),
        *("overflow at train.py:600 B", "scratch at train.py:400 B"),
    ]
    assert rows(page, "#account")[0] == ["program", "110.0 MiB", "170.0 MiB"]
    assert not page.is_visible("#stacked-by")
    assert not page.is_visible("#thinned")
    assert "Permission is hereby granted" in page.text_content("footer")
    assert not page.is_visible("#sampling")
    assert not page.is_visible("#managed")
    assert not page.is_visible("#pauses")


def test_a_click_picks_a_moment_and_a_drag_zooms(show):
    page = show(traces.training())
    page.mouse.click(*point_at(page, 4.5))
    assert texts(page, "#frames button")[0] == "All 110 MiB"
    assert texts(page, "#pool .legend b") == ["110 MiB", "82 MiB", "64 MiB", "86 MiB"]
    load, remember = page.eval_on_selector_all(
        "#sites .swatch", "(all) => all.map((one) => one.style.background)"
    )[:2]
    colours = page.eval_on_selector("#pool canvas", COLOURS)
    assert colours[load] / colours[remember] == pytest.approx(10, rel=0.05)

    page.mouse.move(*point_at(page, 7.5))
    page.mouse.down()
    page.mouse.move(*point_at(page, 9.5))
    page.mouse.up()
    assert [point["y"] // MIB for point in page.evaluate(PLOTTED)[0]] == [110, 118, 110, 110]
    page.mouse.click(*point_at(page, 8.5))
    assert texts(page, "#now-spilled") == ["6 MiB"]


def test_everything_works_by_keyboard(show):
    page = show(traces.training())
    press(page, *["Tab"] * 10)
    assert page.evaluate("document.activeElement.id") == "chart"
    press(page, "r")
    assert texts(page, "#refused") == [
        "Survived: the limit refused 2 GiB to evaluate at train.py:50, with 110 MiB alive."
        " The largest holder is load at train.py:10, with 100 MiB."
    ]
    press(page, "End")
    assert texts(page, "#now-live") == ["10 MiB"]
    press(page, "p", "ArrowLeft")
    assert page.get_attribute("#chart", "aria-valuetext") == "2 ms, 160 MiB live"

    press(page, "Tab", "Tab", "ArrowDown", "ArrowRight", "Enter")
    assert focused_text(page) == "main at train.py:92 60 MiB"
    assert len(texts(page, "#frames button")) == 3
    press(page, "Escape")
    assert len(texts(page, "#frames button")) == 5

    press(page, "Tab", "ArrowRight", "ArrowRight")
    assert texts(page, "#pool .readout") == ["60 MiB at 0x7f0006400000: forward at model.py:20"]

    press(page, "/")
    page.keyboard.type("LINEAR pool")
    assert texts(page, "#matches") == ["1 of 5 match, with 60 MiB alive"]
    assert texts(page, "#frames .faded") == ["main at train.py:90 100 MiB", "load at train.py:10 100 MiB"]
    page.focus("#sites summary")
    press(page, "Enter")
    assert "→ forward at /app/model.py:20" in page.text_content("#sites pre")


def test_pauses_are_marked_and_pages_that_went_leave_the_map(show):
    page = show(traces.splitting())
    assert texts(page, "#pool .legend b") == ["74 MiB", "54 MiB", "0 B", "34 MiB"]
    assert texts(page, "#pauses .bar p") == [
        "2 pauses, 4 ms in all: 1 split moved 14 MiB and gave back 50 MiB."
    ]
    assert rows(page, "#pauses") == [
        ["1 ms", "gave up", "0 B", "0 B", "4 ms"],
        ["3 ms", "1", "14 MiB", "50 MiB", "7 ms"],
    ]
    width = point_at(page, 7)[0] - point_at(page, 3)[0]
    # Their bars are three pixels high, and the pixels at the edges are blended.
    bars = page.eval_on_selector("#chart canvas", COLOURS)["rgb(217, 112, 8)"]
    assert 2 * (width - 4) <= bars <= 3 * width

    page.click("#pauses tbody tr:last-child button")
    assert texts(page, "#paused") == ["After a pause of 3 ms: 1 split moved 14 MiB and gave back 50 MiB."]
    assert texts(page, "#now-pool") == ["78 MiB"]
    assert texts(page, "#pool .legend b") == ["74 MiB", "4 MiB", "0 B", "4 MiB"]
    press(page, "End")
    assert not page.is_visible("#paused")
    assert texts(page, "#pool .legend b") == ["60 MiB", "4 MiB", "64 MiB", "64 MiB"]
    press(page, "Shift+ArrowLeft")
    assert texts(page, "#pool .legend b") == ["60 MiB", "4 MiB", "0 B", "4 MiB"]


def test_each_rank_and_device_has_a_view(show, tmp_path):
    page = show(traces.write_ranks(tmp_path / "ranks"))
    assert [row[:2] for row in rows(page, "#overview")] == [
        ["rank 0 (node0, pid 100), GPU 0", "10 MiB"],
        ["rank 1 (node1, pid 100), GPU 0", "20 MiB"],
        ["rank 1 (node1, pid 100), GPU 1", "4 MiB"],
        ["rank 2 (node2, pid 100), GPU 0", "30 MiB"],
    ]
    assert texts(page, "#now-live") == ["30 MiB"]
    page.select_option("#view", index=2)
    assert texts(page, "#frames button")[-1] == "stray at train.py:13 4 MiB"
    page.click("#overview th >> text=Peak")
    page.click("#overview tbody button >> nth=1")
    assert texts(page, "#now-live") == ["20 MiB"]


def test_a_long_run_is_sampled_and_keeps_its_spike_and_its_refusal(show):
    page = show(traces.long_run(pairs=150_000))
    assert "Moments are sampled" in page.text_content("#sampling")
    assert texts(page, "#frames button")[2] == "spike at train.py:7 40 MiB"
    plotted = page.evaluate(PLOTTED)[0]
    assert {point["y"] // MIB for point in plotted} == {0, 2, 6, 42}
    assert len(plotted) > 1000
    page.click("#refusals td button")
    assert "greedy at train.py:8, with 2 MiB alive" in page.text_content("#refused")
    assert texts(page, "#in-blocks") == ["2 MiB"]


def test_managed_memory(show):
    page = show(traces.paging())
    assert "dropped 2 records" in page.text_content("#coverage")
    assert texts(page, "#managed-totals dd") == ["72 MiB", "64 MiB", "unavailable", "32", "0", "0 B"]
    assert texts(page, "#advice code") == ["bounce at /app/train.py:11"]
    assert [[row[0], *row[4:8]] for row in rows(page, "#regions")] == [
        ["bounce at /app/train.py:11", "64 MiB", "64 MiB", "unavailable", "32"],
        ["fetch at /app/train.py:22", "8 MiB", "0 B", "unavailable", "0"],
    ]
    assert texts(page, "#heat .legend b") == ["72 MiB", "64 MiB", "unavailable"]
    colours = page.eval_on_selector("#heat canvas", COLOURS)
    assert colours["rgb(37, 99, 214)"] > colours["rgb(217, 112, 8)"] > 0
    page.focus("#heat canvas")
    press(page, "ArrowRight")
    assert texts(page, "#heat .readout") == [
        "At 10 ms, 0x7f0000000000 in bounce at train.py:11: to device 256 KiB"
    ]
    page.select_option("#heat select", "Faults")
    assert texts(page, "#heat .legend b") == ["0", "32"]


def test_what_was_not_counted_is_unavailable(show):
    trace = traces.Trace()
    trace.count_pages([], "CUPTI was not found")
    trace.managed(trace.line("make", 1), MIB, 0)
    page = show(trace)
    assert "CUPTI was not found" in page.text_content("#coverage")
    assert set(texts(page, "#managed-totals dd")) == set(rows(page, "#regions")[0][4:-2]) == {"unavailable"}
    assert not page.is_visible("#heat")


def test_hostile_names_stay_text(show):
    page = show(traces.hostile())
    page.click("#sites summary")
    page.wait_for_selector("#sites pre")
    of_stacks = ["#frames", "#bands", "#sites summary", "#sites pre", "#refusals", "#refused", "#regions"]
    for place in ["#command", "#moment", "#totals", "#coverage", *of_stacks]:
        assert HOSTILE_SHOWN in page.text_content(place), place
    assert HOSTILE_SHOWN in page.title()
    assert page.evaluate("[window.owned, document.images.length]") == [None, 0]


def test_an_empty_or_cut_trace_says_so(show, tmp_path):
    assert texts(show(traces.Trace()), "#status") == ["The trace has no allocations."]
    path = traces.training().write(tmp_path / "cut.hbmtrace")
    path.write_bytes(path.read_bytes()[:-5])
    page = show(path)
    assert "cut.hbmtrace" in page.inner_text("#warnings summary")
    assert page.is_visible("#incomplete")


def test_the_page_comes_with_the_other_report_and_its_gates(hbmshim, tmp_path):
    done = hbmshim("report", "--html", "page.html", "--json", "--fail-on-leak", traces.training(), status=1)
    assert json.loads(done.stdout)["peak_bytes"] == 170 * MIB
    assert hbmshim("report", "--html", "-", traces.training()).stdout == (tmp_path / "page.html").read_text()
