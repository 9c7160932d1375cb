"""The module's functions, with the shim and without."""

import dataclasses
import json
import re
import textwrap
from pathlib import Path

import hbmshim
import pytest
from hbmshim._sizes import parse_size, size_text

MIB = 1 << 20


def run(machine, program, **options):
    return machine.python("-c", "import card, hbmshim\n" + textwrap.dedent(program), **options)


def test_without_the_shim_it_says_so_once_and_does_nothing(machine):
    program = """
        assert not hbmshim.loaded()
        with hbmshim.range("step"):
            hbmshim.mark("here")
            print(hbmshim.stats(), hbmshim.trim("1G"), hbmshim.swap_out())
    """
    done = run(machine, program, PYTHONWARNINGS="always")
    assert done.stdout == "None 0 False\n"
    assert done.stderr.startswith("<string>:4: NotLoadedWarning: hbmshim is not loaded")
    assert done.stderr.count("hbmshim run --") == 1


def test_statistics_trim_and_swap(machine):
    program = """
        assert hbmshim.loaded()
        assert (hbmshim.stats(), hbmshim.trim(), hbmshim.swap_out()) == (None, 0, False)
        block = card.allocate(6)
        card.write(block, b"weights")
        card.free(card.allocate(200))
        before = hbmshim.stats()
        assert (before.capacity_bytes, before.limit_bytes) == (1 << 30, 512 << 20), before
        assert (before.live_bytes, before.peak_live_bytes) == (6 << 20, 206 << 20), before

        assert hbmshim.trim(None) == 0
        released = hbmshim.trim("64M")
        assert 0 < hbmshim.stats().idle_bytes <= 64 << 20
        released += hbmshim.trim()
        assert released == before.idle_bytes and hbmshim.stats().idle_bytes == 0

        assert hbmshim.swap_out() and hbmshim.stats().swapped_bytes >= 6 << 20
        assert card.read(block, 7) == b"weights" and hbmshim.stats().swapped_bytes == 0
    """
    assert run(machine, program, shim=["--limit=512M", "--pool=grow"]).stderr == ""


def test_refusals_are_errors_that_name_the_cause(machine):
    program = """
        import pickle, threading
        card.allocate(6)
        assert hbmshim.stats().limit_bytes is None
        span = hbmshim.range("step")
        thread = threading.Thread(target=span.__enter__)
        thread.start()
        thread.join()
        for call in (hbmshim.swap_out, lambda: hbmshim.stats(1), lambda: span.__exit__(None, None, None)):
            try:
                call()
            except hbmshim.Error as error:
                error = pickle.loads(pickle.dumps(error))
                print(error.status, error)
    """
    assert run(machine, program, shim=["--move=0"]).stdout.splitlines() == [
        "8 the memory cannot leave the card; hbmshim's log names the cause",
        "3 there is no CUDA device 1",
        "3 the range 'step' must end on the thread that began it",
    ]


def test_marks_and_ranges_reach_the_report(machine):
    program = """
        @hbmshim.range("step")
        def step(mib):
            card.free(card.allocate(mib))

        with hbmshim.range("before CUDA"):
            card.driver()
        with hbmshim.range("époque"):
            step(2)
            hbmshim.mark("warm")
            step(8)
            try:
                step(4096)
            except MemoryError:
                pass
    """
    run(machine, program, shim=["--trace=out"])
    (process,) = json.loads(machine.python("-m", "hbmshim", "report", "out", "--json").stdout)["processes"]
    ranges = {one["name"]: (one["count"], one["peak_bytes"]) for one in process["ranges"]}
    assert ranges == {"step": (3, 8 * MIB), "époque": (1, 8 * MIB)}
    assert (process["peak"]["range"], process["peak"]["mark"]) == ("step", "warm")


def test_the_statistics_are_those_of_the_header():
    header = (Path(__file__).parents[2] / "shim/include/hbmshim.h").read_text()
    fields = [field.name for field in dataclasses.fields(hbmshim.Stats)]
    assert fields == re.findall(r"^  uint64_t (\w+);", header, re.MULTILINE)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: hbmshim.mark("a\0b"), "NUL"),
        (lambda: hbmshim.mark("é" * 513), "this one has 1026"),
        (lambda: hbmshim.range(3).__enter__(), "a name is a str"),
        (lambda: hbmshim.stats("cuda:0"), "CUDA ordinal"),
        (lambda: hbmshim.stats(2**32), "no CUDA device 4294967296"),
        (lambda: hbmshim.trim(-1), "not a size"),
    ],
)
def test_mistakes_show_without_the_shim_too(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


def test_sizes_are_read_and_written_as_the_command_does(machine):
    run(machine, "card.allocate(16384)", shim=["--trace=out"], CUDASIM_DEVICES="32G")
    gate = (machine.command, "report", "out", "--max-peak")
    for text in ("8G", " 8 gib ", "8GB", "8Gi", "7.5G", ".1g", "1023.96M", "1.M", "0.001T", "4096B", "512k"):
        assert f"of {size_text(parse_size(text))} ({parse_size(text)} bytes)" in (
            machine.run(*gate, text, status=1).stderr.replace(",", "")
        )
    for text in ("G", ".G", "0.5", "7,5G", "1e9", "50%", "8 G B", "8i", "16777216T", "٣G"):
        machine.run(*gate, text, status=125)
        with pytest.raises(ValueError, match="not a size"):
            parse_size(text)
    assert parse_size(1.5 * 2**30) == 3 << 29
    for number in (0.5, float("nan"), float("inf"), True):
        with pytest.raises(ValueError, match="not a size"):
            parse_size(number)
