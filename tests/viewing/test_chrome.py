"""`hbmshim export --format chrome`, as Perfetto reads it."""

import json

import pytest
import traces
from trace_processor import trace_processor
from traces import GIB, HOSTILE_SHOWN, KIB, MIB, MS

BLOCKS = """select name, (ts - trace_start()) / 1000000 as begin, dur / 1000000 as length,
    extract_arg(arg_set_id, 'args.bytes') as bytes, extract_arg(arg_set_id, 'args.freed') as freed
    from slice where category = 'block' order by ts"""
COUNTERS = """select name, cast(max(value) as int) as most
    from counter join counter_track on track_id = counter_track.id group by name"""


@pytest.fixture(scope="module")
def processor(browser):
    with trace_processor(browser) as started:
        yield started


@pytest.fixture
def exported(hbmshim, processor, tmp_path):
    def export(*arguments):
        hbmshim("export", "--format", "chrome", "-o", "trace.json", *arguments)
        processor.load(tmp_path / "trace.json")
        return processor.query

    return export


@pytest.mark.parametrize("options", [[], ["--every-event"]])
def test_blocks_counters_refusals_and_marks(exported, options):
    query = exported(traces.training(), *options)
    assert query(BLOCKS) == [
        ("load at /app/train.py:10", 1, 9, 100 * MIB, 1),
        ("forward at /app/model.py:20", 2, 2, 60 * MIB, 1),
        ("remember at /app/train.py:30", 3, 8, 10 * MIB, 0),
        ("scratch at /app/train.py:40", 5, 2, KIB, 1),
        ("overflow at /app/train.py:60", 8, 1, 8 * MIB, 1),
        ("pin at /app/train.py:70", 11, 0, 3 * MIB, 0),
    ]
    assert dict(query(COUNTERS)) == {
        "GPU 0 live bytes": 170 * MIB,
        "GPU 0 pool bytes": 256 * MIB,
        "GPU 0 held bytes": 276 * MIB,
        "GPU 0 limit bytes": 300 * MIB,
        "GPU 0 spilled bytes": 6 * MIB,
        "pinned host live bytes": 3 * MIB,
    }
    others = """select name, dur, extract_arg(arg_set_id, 'args.bytes') as bytes
        from slice where category != 'block'"""
    assert sorted(query(others)) == [
        ("first step", 3 * MS, None),
        ("out of memory", 0, 2 * GIB),
        ("recovered", 0, None),
    ]


@pytest.mark.parametrize("options", [[], ["--every-event"]])
def test_pauses_are_slices_and_the_pool_falls_with_a_split(exported, options):
    query = exported(traces.splitting(), *options)
    assert query("""select name, (ts - trace_start()) / 1000000 as begin, dur / 1000000 as length,
        extract_arg(arg_set_id, 'args.splits') as splits,
        extract_arg(arg_set_id, 'args.moved_bytes') as moved,
        extract_arg(arg_set_id, 'args.freed_bytes') as freed
        from slice where category = 'pause' order by ts""") == [
        ("GPU 0 pause", 3, 1, 0, 0, 0),
        ("GPU 0 pause", 4, 3, 1, 14 * MIB, 50 * MIB),
    ]
    pool = query("""select cast(value as int) as bytes from counter join counter_track
        on track_id = counter_track.id where name = 'GPU 0 pool bytes' order by counter.id""")
    assert [size // MIB for (size,) in pool] == [64, 128, 112, 78, 74, 64, 128]


def test_ranks_with_one_pid_stay_apart_and_line_up(exported, tmp_path):
    query = exported(traces.write_ranks(tmp_path / "ranks"))
    assert query("""select process.name, (ts - trace_start()) / 1000000 as begin from slice
        join process_track on track_id = process_track.id join process using (upid)
        where slice.name like 'shard%' order by ts""") == [
        (f"rank {rank} (node{rank}, pid 100)", 1000 * rank) for rank in range(3)
    ]


def test_managed_memory_has_tracks_only_for_what_was_counted(exported):
    query = exported(traces.paging())
    counters = dict(query(COUNTERS))
    assert counters["managed to_device bytes"] == 72 * MIB
    assert counters["managed to_host bytes"] == 64 * MIB
    assert counters["managed cpu_faults count"] == 32
    assert counters["managed gpu_faults count"] == 0
    assert not any("between" in name for name in counters)
    assert query("""select extract_arg(arg_set_id, 'args.allocated_by') as site,
        extract_arg(arg_set_id, 'args.cause') as cause, sum(extract_arg(arg_set_id, 'args.bytes')) as bytes
        from slice where name = 'managed to_device' group by site, cause order by site""") == [
        ("bounce at /app/train.py:11", "fault", 64 * MIB),
        ("fetch at /app/train.py:22", "prefetch", 8 * MIB),
    ]
    names = [name for (name,) in query("select distinct name from slice")]
    assert "prefetch to device 0" in names
    assert any("dropped 2 records" in name for name in names)


def test_hostile_names_stay_text(exported):
    query = exported(traces.hostile())
    assert query("select distinct name from slice where category = 'mark'") == [(HOSTILE_SHOWN,)]
    assert all(name.startswith(HOSTILE_SHOWN) for name, *_ in query(BLOCKS))


def test_a_long_trace_keeps_its_spike_and_says_what_it_left_out(hbmshim):
    done = hbmshim("export", "-f", "chrome", traces.long_run(pairs=120_000))
    assert "70002 small or short-lived blocks" in done.stderr
    export = json.loads(done.stdout)
    assert export["metadata"]["left_out"] in done.stderr
    events = export["traceEvents"]
    assert max(event["args"]["bytes"] for event in events if event["name"] == "GPU 0 live") == 42 * MIB
    blocks = [event["name"].split()[0] for event in events if event["ph"] == "b"]
    assert len(blocks) == 50_000
    assert {"load", "spike"} <= set(blocks)


@pytest.mark.parametrize("options", [[], ["--every-event"]])
def test_each_kind_of_tensor_has_a_counter(exported, options):
    counters = dict(exported(traces.fine_tuning(), *options)(COUNTERS))
    assert counters["GPU 0 live bytes"] == 208 * MIB
    assert counters["GPU 0 weights bytes"] == counters["GPU 0 other tensors bytes"] == 100 * MIB
    assert counters["GPU 0 activations bytes"] == 60 * MIB
    assert "GPU 0 gradients bytes" not in counters


def test_made_up_threads_have_a_track_each(exported):
    ranges = """select slice.name, dur, thread.name as thread, utid from slice
        join thread_track on track_id = thread_track.id join thread using (utid) order by ts"""
    fetch, compute = exported(traces.overlapping_ranges())(ranges)
    assert [fetch[:3], compute[:3]] == [("fetch", 2 * MS, "NVTX ranges"), ("compute", 2 * MS, "NVTX ranges")]
    assert fetch[3] != compute[3]
