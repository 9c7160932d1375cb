"""The page of a trace that has the tensors inside a cache."""

import pytest
import traces
from looking import point_at, press, rows, texts
from traces import ACTIVATIONS, GRADIENTS, HOSTILE, HOSTILE_SHOWN, KIB, MIB, MS, WEIGHTS

FREE = "(free in the framework's cache)"
# It reads from a copy, since Chromium warns of a canvas that is read often.
PIXEL = """([time, bytes, top]) => {
    const canvas = document.querySelector("#chart canvas");
    const { x, y } = Chart.getChart(canvas).scales;
    const copy = document.createElement("canvas").getContext("2d");
    top ??= y.getPixelForValue(bytes);
    copy.drawImage(canvas, -Math.round(x.getPixelForValue(time)), -Math.round(top));
    const { data } = copy.getImageData(0, 0, 1, 1);
    return data[3] > 0 ? `rgb(${data[0]}, ${data[1]}, ${data[2]})` : null;
}"""


def legend(page, read):
    pairs = f"(all) => all.map((one) => [one.childNodes[1].textContent, one.{read}])"
    return dict(page.eval_on_selector_all("#bands > span", pairs))


def bands(page):
    return legend(page, "lastChild.textContent")


def band_at(page, milliseconds, size):
    """The band whose colour is drawn there."""
    names = {colour: name for name, colour in legend(page, "firstChild.style.background").items()}
    return names.get(page.evaluate(PIXEL, [milliseconds * MS, size]))


def test_it_opens_on_the_refusal_that_ended_the_job(show):
    page = show(traces.fine_tuning())
    assert texts(page, "#moment")[0].startswith("At 10 ms · step 2 ·")
    assert texts(page, "#refused p") == [
        "Out of memory: the limit refused 60 MiB to train at train.py:2, with 130 MiB in tensors."
        " PyTorch raised OutOfMemoryError. The process got no more memory."
        " The largest holder is load at train.py:1, with 100 MiB.",
        "In LlamaMLP.forward at modeling_llama.py:175",
    ]
    assert [row[1:5] for row in rows(page, "#refusals")] == [
        ["pool", "the limit", "survived", "50 MiB"],
        ["pool", "the limit", "not survived", "60 MiB"],
        ["OutOfMemoryError", "the limit", "ended the job", "60 MiB"],
    ]
    assert texts(page, "#remarks p")[0].startswith("Advice: 70.0 MiB were free in PyTorch's cache")
    page.click("#to-refusal")
    assert page.text_content("#refused").startswith("Survived: the limit refused 50 MiB")


def test_of_many_ranks_it_opens_on_the_first_to_fail(show, tmp_path):
    (tmp_path / "ranks").mkdir()
    for rank, start in enumerate([2, 1, 3]):
        traces.fine_tuning(rank=rank, start=start * 10**9).write(tmp_path / f"ranks/{rank}.hbmtrace")
    assert "rank 1" in show(tmp_path / "ranks").title()


def test_the_account_has_the_rows_of_the_text_report(show, hbmshim):
    page = show(traces.fine_tuning())
    assert texts(page, "#account th") == ["Held by", "Last refusal at 10 ms", "Tensors' peak at 5 ms"]
    assert rows(page, "#account") == [
        ["weights", "100.0 MiB", "100.0 MiB"],
        ["activations", "30.0 MiB", "60.0 MiB"],
        [FREE, "70.0 MiB", "40.0 MiB"],
        ["program, outside its cache", "8.0 MiB", "8.0 MiB"],
        ["(unused pool)", "48.0 MiB", "48.0 MiB"],
        ["(the context and its modules)", "20.0 MiB", "20.0 MiB"],
        ["in all, as nvidia-smi counts; the limit is 300.0 MiB", "276.0 MiB", "276.0 MiB"],
    ]
    assert "inferred" in page.text_content("#account .note")
    text = hbmshim("report", traces.fine_tuning()).stdout
    assert all(f"{size}  {name}\n" in text for name, *sizes in rows(page, "#account") for size in sizes)


def test_the_timeline_is_stacked_by_kind_site_or_function(show):
    page = show(traces.fine_tuning())
    page.click("#to-peak")
    assert "At 5 ms, the tensors' peak" in page.text_content("#moment")
    # The weights have their kind from their birth on.
    assert bands(page) == {
        "weights": "100 MiB",
        "activations": "60 MiB",
        FREE: "40 MiB",
        "outside the cache": "8 MiB",
    }
    assert [band_at(page, 5.5, size * MIB) for size in (50, 130, 180, 204, 230)] == [*bands(page), None]
    assert band_at(page, 6.5, 130 * MIB) == FREE

    page.focus("#stacked-by")
    press(page, "ArrowDown")
    assert bands(page) == {
        "load at train.py:1": "100 MiB",
        "train at train.py:2": "60 MiB",
        "communicate at train.py:6": "8 MiB",
        FREE: "40 MiB",
    }
    assert [band_at(page, 5.5, size * MIB) for size in (50, 130, 164, 190)] == [*bands(page)]
    press(page, "ArrowDown")
    assert bands(page)["LlamaMLP.forward in modeling_llama.py"] == "40 MiB"


def test_sites_beyond_the_colours_share_a_band(show):
    trace = traces.Trace()
    for line in range(1, 13):
        trace.allocate(trace.line("load", line), line * MIB, route=traces.DRIVER)
    shown = bands(show(trace))
    assert len(shown) == 10
    assert shown["3 more sites"] == "6 MiB"


def test_the_flame_graph_has_the_models_frames_and_no_segments(show):
    page = show(traces.fine_tuning())
    assert texts(page, "#frames button") == [
        "All 208 MiB",
        "load at train.py:1 100 MiB",
        f"{FREE} 70 MiB",
        "train at train.py:2 30 MiB",
        "LlamaModel.forward 30 MiB",
        "LlamaAttention.forward 20 MiB",
        "line 254 20 MiB",
        "LlamaMLP.forward 10 MiB",
        "line 175 10 MiB",
        "main at train.py:90 8 MiB",
        "communicate at train.py:6 8 MiB",
    ]
    assert rows(page, "#sites") == [
        ["load at train.py:1", "weights", "100 MiB", "1", "100 MiB", "0 B"],
        [FREE, "", "70 MiB", "0", "40 MiB", "0 B"],
        ["train at train.py:2", "activations", "30 MiB", "2", "60 MiB", "0 B"],
        ["communicate at train.py:6", "program", "8 MiB", "1", "8 MiB", "8 MiB"],
    ]
    page.focus("#pool canvas")
    press(page, "ArrowRight")
    assert texts(page, "#pool .readout") == [
        "200 MiB at 0x7f0000000000: a segment of the cache, first needed by first_to_need at train.py:5"
    ]
    page.fill("#search", "activations")
    assert texts(page, "#matches") == ["1 of 4 match, with 30 MiB alive"]


def test_source_lines_are_shown_as_text(show, tmp_path):
    script = tmp_path / "train.py"
    script.write_bytes(b"model = load()\n    " + HOSTILE)
    page = show(traces.fine_tuning(str(script)))
    line = HOSTILE_SHOWN[: HOSTILE_SHOWN.index(r"\x0a")]
    assert line in page.text_content("#refused")
    assert texts(page, "#sites summary code")[0].startswith("model = load()")
    page.hover("#frames button >> text=train at")
    assert line in page.text_content("#flame .readout code")
    assert page.evaluate("[window.owned, document.images.length]") == [None, 0]


def test_a_cache_that_hides_its_blocks_is_named_at_the_top(show):
    trace = traces.Trace()
    module = trace.add(4, "/env/site-packages/cupy/cuda/memory.so", "", 0, 0, 0)
    trace.allocate((1, trace.add(5, [(module, 0x1000)], 0), 0), 4 * MIB)
    assert show(trace).inner_text("main > :first-child").startswith("CuPy's cache hides single arrays")
    assert not show(traces.fine_tuning()).is_visible("#hidden-caches")


def test_the_part_whose_events_were_dropped_is_veiled(show):
    trace = traces.Trace()
    trace.tensor(trace.line("load", 1), 100 * MIB, WEIGHTS)
    trace.churn_tensors(trace.line("step", 2), MIB, ACTIVATIONS, 2)
    trace.end_dropped(1000)
    trace.churn_tensors(trace.line("step", 2), 2 * MIB, ACTIVATIONS, 2)
    page = show(trace)
    assert "Before 5 ms it holds only what the peaks" in page.text_content("#thinned")
    assert [band_at(page, time, 50 * MIB) for time in (3.5, 7.5)] == [None, "weights"]
    veiled = page.evaluate(PIXEL, [3.5 * MS, 50 * MIB])
    assert all(int(part) > 127 for part in veiled[4:-1].split(","))
    assert "among dropped events" not in page.text_content("#moment")
    page.mouse.click(*point_at(page, 3.5))
    assert "among dropped events" in page.text_content("#moment")


def test_ranges_that_overlap_have_a_lane_each(show):
    page = show(traces.overlapping_ranges())
    lanes = [
        [page.evaluate(PIXEL, [time * MS, 0, top]) is not None for top in (7, 22)] for time in (1.8, 2.8, 3.8)
    ]
    assert lanes == [[True, False], [True, True], [False, True]]


@pytest.mark.parametrize("stacks", [1, 21_000])
def test_a_million_tensors_are_sampled_and_the_kinds_stay_exact(show, tmp_path, stacks):
    trace = traces.Trace()
    loop = trace.line("loop", 5)
    weights = trace.tensor(trace.line("load", 1), 100 * MIB)
    for line in range(stacks):
        trace.tensor(trace.line("backward", 100 + line), KIB, GRADIENTS)
    trace.churn_tensors(loop, 4 * MIB, ACTIVATIONS, 500_000 // stacks)
    trace.free_tensor(trace.tensor(trace.line("spike", 7), 40 * MIB, ACTIVATIONS))
    trace.churn_tensors(loop, 4 * MIB, ACTIVATIONS, 500_000)
    trace.relabel(weights, WEIGHTS)
    page = show(trace)
    assert (tmp_path / "report.html").stat().st_size < 20_000_000
    assert "Moments are sampled" in page.text_content("#sampling")
    gradients = {1: "1 KiB", 21_000: "20.5 MiB"}[stacks]
    assert bands(page) == {"weights": "100 MiB", "gradients": gradients, "activations": "40 MiB"}
    assert ("smaller stacks" in page.text_content("#sites")) == (stacks > 1)
