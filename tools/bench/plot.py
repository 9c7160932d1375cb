#!/usr/bin/env python3
"""Draws the peers' figures from what `./dev bench --json FILE` wrote. Needs matplotlib."""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.units import GIB

try:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import FuncFormatter, NullFormatter
except ImportError:
    sys.exit("error: the plot needs matplotlib: pip install matplotlib")

# Medians, by a row's title and then by peer.
Rows = dict[str, dict[str, float]]

# The label, colour and marker of each peer. The colours are Okabe and Ito's, for colour-blind readers.
PEERS = {
    "driver": ("driver", "#000000", "o"),
    "async": ("cudaMallocAsync", "#009e73", "s"),
    "CUB": ("CUB", "#56b4e9", "^"),
    "RMM": ("RMM", "#0072b2", "v"),
    "PyTorch": ("PyTorch's cache", "#cc79a7", "D"),
    "expandable": ("the same, expandable segments", "#882255", "d"),
    "stream": ("hbmshim, cudaMallocAsync", "#5d3a9b", "*"),
    "sync": ("hbmshim, cudaMalloc", "#d55e00", "o"),
    "ordered": ("the same, ordered", "#e69f00", "s"),
    "own": ("hbmshim's allocator, no barrier", "#8c510a", "x"),
}
SCRIPTS = ("mixed", "training", "generation")
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "svg.fonttype": "none",
    "svg.hashsalt": "hbmshim",  # the same figures give the same file
}


def read(path: Path) -> tuple[str, Rows]:
    rows: Rows = defaultdict(dict)
    try:
        results = json.loads(path.read_text())
        card = results["card"]
        for figure in results["figures"]:
            if figure["section"] == "peers":
                title, _, peer = figure["name"].rpartition(": ")
                rows[title][peer] = figure["median"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"error: cannot read {path} as the benchmarks' JSON: {error!r}")
    if not rows:
        sys.exit(f"error: {path} has no figures of the section 'peers'")
    return card, dict(rows)


def series(rows: Rows, prefix: str) -> Rows:
    """The rows with that prefix, but not those that add a measure after a further comma."""
    found = {title.removeprefix(prefix): row for title, row in rows.items() if title.startswith(prefix)}
    return {title: row for title, row in found.items() if "," not in title}


def by_script(rows: Rows, measure: str) -> Rows:
    return {name: rows[f"{name}, {measure}"] for name in SCRIPTS if f"{name}, {measure}" in rows}


def draw_lines(axes: Any, rows: Rows, unit: float) -> None:
    for peer, (_, colour, marker) in PEERS.items():
        values = [row.get(peer, float("nan")) / unit for row in rows.values()]
        axes.plot(values, color=colour, marker=marker, markersize=4, linewidth=1.2)
    axes.set_xticks(range(len(rows)), [title.replace(" ", "\n") for title in rows])


def side_by_side(axes: Any, rows: Rows, unit: float) -> Iterator[tuple[str, list[float], list[float], float]]:
    """Labels a group for each row, and yields each peer's places in them, its values and its width."""
    present = [peer for peer in PEERS if any(peer in row for row in rows.values())]
    width = 0.75 / max(len(present), 1)
    axes.set_xticks(range(len(rows)), list(rows))
    for index, peer in enumerate(present):
        places = [group + (index - (len(present) - 1) / 2) * width for group in range(len(rows))]
        yield peer, places, [row.get(peer, float("nan")) / unit for row in rows.values()], width


def draw_bars(axes: Any, rows: Rows, unit: float) -> None:
    for peer, places, values, width in side_by_side(axes, rows, unit):
        axes.bar(places, values, width * 0.9, color=PEERS[peer][1])


def draw_dots(axes: Any, rows: Rows, unit: float) -> None:
    """For a logarithmic axis, on which a bar's length would mean nothing."""
    for peer, places, values, _ in side_by_side(axes, rows, unit):
        axes.plot(places, values, color=PEERS[peer][1], marker=PEERS[peer][2], linestyle="none")
    for border in range(1, len(rows)):
        axes.axvline(border - 0.5, color=STYLE["grid.color"])


def draw(card: str, rows: Rows) -> Any:
    panels = (
        ("One pair on an idle GPU, µs", draw_lines, series(rows, "pair, "), 1e-6),
        ("Million pairs a second by threads, one size", draw_lines, series(rows, "threads, "), 1e6),
        ("The same, random sizes", draw_lines, series(rows, "varied, "), 1e6),
        ("One pair around a launch, µs", draw_bars, series(rows, "launch, "), 1e-6),
        ("Replay: one pair, µs", draw_dots, by_script(rows, "pair"), 1e-6),
        ("Replay: 99.9th percentile of a call, µs", draw_dots, by_script(rows, "call p99.9"), 1e-6),
        ("Replay: peak physical memory, GiB", draw_bars, by_script(rows, "peak memory"), GIB),
        ("One step on a busy GPU, µs", draw_bars, {"allocate, fill, free": rows.get("busy, step", {})}, 1e-6),
    )
    figure = Figure(figsize=(14, 6.5), layout="constrained")
    figure.suptitle(card)
    grid = figure.subplots(2, 4)
    for axes, (title, draw_panel, panel_rows, unit) in zip(grid.flat, panels, strict=True):
        draw_panel(axes, panel_rows, unit)
        axes.set_title(title)
        axes.grid(axis="y")
    for axes in (*grid[0, :3], *grid[1, :2]):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    keys = [
        Line2D([], [], color=colour, marker=marker, label=label)
        for peer, (label, colour, marker) in PEERS.items()
        if any(peer in row for row in rows.values())
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file")
    parser.add_argument("plot", type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    with rc_context(STYLE):
        try:
            draw(*read(arguments.results)).savefig(arguments.plot, metadata={"Date": None})
        except (OSError, ValueError) as error:
            sys.exit(f"error: cannot write {arguments.plot}: {error}")


if __name__ == "__main__":
    main()
