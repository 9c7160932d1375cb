"""Writes traces as docs/reference/trace-format.md describes them, and a few that several tests share."""

import struct
from collections import Counter

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MS = 1_000_000
POOL_BASE = 0x7F00_0000_0000
CHUNK = 64 * MIB
HOST = -1
POOL, DRIVER, MANAGED, PINNED_HOST, SPILL = 0, 1, 3, 7, 10
TO_DEVICE, TO_HOST, BETWEEN_DEVICES, CPU_FAULT, GPU_FAULT = range(5)
BY_FAULT, BY_PREFETCH = 1, 3
OTHER, WEIGHTS, GRADIENTS, OPTIMIZER_STATE, ACTIVATIONS = range(5)

HOSTILE = b"</script><img src=x onerror=window.owned=1><!--\"';\x1b[31m\n\xff\xe2\x80\xae\xc3\xa9"
HOSTILE_SHOWN = r"""</script><img src=x onerror=window.owned=1><!--"';\x1b[31m\x0a\xff\xe2\x80\xaeé"""


def encoded(field):
    if isinstance(field, str):
        field = field.encode()
    if isinstance(field, bytes):
        return encoded(len(field)) + field
    if isinstance(field, list):
        return encoded(len(field)) + encoded(tuple(field))
    if isinstance(field, tuple):
        return b"".join(map(encoded, field))
    digits = bytearray()
    while field >= 0x80:
        digits.append(field & 0x7F | 0x80)
        field >>= 7
    return bytes([*digits, field])


def signed(number):
    return 2 * number if number >= 0 else -2 * number - 1


class Trace:
    """A millisecond passes before each event, and none before a definition."""

    def __init__(
        self, rank=-1, host="node", pid=100, command=("python", "train.py"), start=0, name="Test card"
    ):
        self.records = bytearray()
        self.counts = Counter()
        self.now = 0
        self.version = 1
        self.add(1, host, pid, signed(rank), 1_800_000_000 * 10**9 + start, list(command), "0")
        for device in (0, 1):
            self.add(2, signed(device), f"GPU-{device}", name, 16 * GIB)
        self.add(3, pid, name)

    def add(self, tag, *fields, wait=0):
        self.records += bytes([tag]) + encoded(encoded((wait, *fields)))
        self.counts[tag] += 1
        self.now += wait
        return self.counts[tag]

    def origin(self, *frames):
        """Takes (file, function, line), innermost first."""
        return 1, 0, self.add(7, [self.add(6, *frame) for frame in frames], 0, 0)

    def line(self, function, number):
        return self.origin(("/app/train.py", function, number), ("/app/train.py", "main", 90))

    def open_pool(self, chunks):
        self.add(11, 0, POOL_BASE, CHUNK)
        for slot in range(chunks):
            self.add(12, 0, slot, 0, 0)

    def pages_gone(self, offset, size):
        self.add(15, 0, offset, size)

    def pause(self, duration, splits=0, moved=0, freed=0):
        self.add(16, 0, duration, splits, moved, freed, wait=duration)

    def sample(self, overhead, limit):
        self.add(13, 0, 0, 0, overhead, 0, limit)

    def allocate(self, origin, size, offset=0, route=POOL, device=0, spilled=0):
        grain = 2 * MIB if size > MIB else 512
        taken = -(-size // grain) * grain
        return self.add(8, origin, route, signed(device), POOL_BASE + offset, size, taken, spilled, wait=MS)

    def free(self, allocation):
        self.add(9, 1, self.counts[8] - allocation, 0, wait=MS)

    def churn(self, origin, size, times, offset=0):
        start, before = len(self.records), self.now
        self.free(self.allocate(origin, size, offset))
        self.records += self.records[start:] * (times - 1)
        self.counts[8] += times - 1
        self.now += (self.now - before) * (times - 1)

    def refuse(self, origin, size):
        self.add(10, origin, POOL, 0, size, 1, wait=MS)

    def in_cache(self, origin):
        """The same Python frames, under the native stack of a cache."""
        return origin[0], self.add(5, [(0, 0x1000)], 0), origin[2]

    def declare_cache(self, origin):
        self.add(48, origin[1])

    def tensor(self, origin, size, kind=OTHER):
        return self.add(49, origin, 0, size, kind, wait=MS)

    def free_tensor(self, tensor):
        self.add(50, self.counts[49] - tensor, wait=MS)

    def relabel(self, tensor, kind):
        self.add(51, self.counts[49] - tensor, kind)

    def churn_tensors(self, origin, size, kind, times):
        start, before = len(self.records), self.now
        self.free_tensor(self.tensor(origin, size, kind))
        self.records += self.records[start:] * (times - 1)
        self.counts[49] += times - 1
        self.now += (self.now - before) * (times - 1)

    def step(self):
        self.add(52)

    def raise_error(self, origin, size):
        self.add(53, origin, 0, size, 0, wait=MS)

    def end_dropped(self, records):
        self.version = 2
        self.add(66, records, 0, 0)

    def made_up_thread(self):
        return self.add(3, 0, "NVTX ranges")

    def mark(self, name):
        self.add(14, 1, 0, name)

    def begin_range(self, name, thread=1, wait=0):
        self.add(14, thread, 1, name, wait=wait)

    def end_range(self, thread=1, wait=0):
        self.add(14, thread, 2, "", wait=wait)

    def count_pages(self, kinds, reason=""):
        self.add(32, sum(1 << kind for kind in kinds), reason, 130000, 0)

    def managed(self, origin, size, offset):
        self.allocate(origin, size, offset, MANAGED)
        return self.add(33, 0, origin, POOL_BASE + offset, size, "")

    def page_event(self, region, kind, time, offset, amount, cause=BY_FAULT):
        ends = (signed(0), signed(HOST)) if kind in (TO_HOST, GPU_FAULT) else (signed(HOST), signed(0))
        self.add(35, region, kind, cause, time, MS // 10, POOL_BASE + offset, amount, ends, 0)

    def write(self, path):
        state = 2166136261
        for byte in self.records:
            state = (state ^ byte) * 16777619 & 0xFFFFFFFF
        commit = ((state ^ state >> 24) & 0xFFFFFF) << 40 | 24 + len(self.records)
        path.write_bytes(b"HBMTRACE" + struct.pack("<IIQ", self.version, 1, commit) + self.records)
        return path


def training():
    """The peak is 170 MiB, at 3 ms. The refusal at 6 ms finds 110 MiB and 1 KiB alive, and 10 MiB leak."""
    trace = Trace()
    trace.open_pool(chunks=4)
    trace.sample(overhead=20 * MIB, limit=300 * MIB)
    linear = ("/env/site-packages/torch/nn/linear.py", "linear_forward", 125)
    forward = trace.origin(linear, ("/app/model.py", "forward", 20), ("/app/train.py", "main", 92))
    weights = trace.allocate(trace.line("load", 10), 100 * MIB)
    trace.begin_range("first step")
    activations = trace.allocate(forward, 60 * MIB, 100 * MIB)
    trace.allocate(trace.line("remember", 30), 10 * MIB, 160 * MIB)
    trace.free(activations)
    trace.end_range()
    small = trace.allocate(trace.line("scratch", 40), KIB, 170 * MIB)
    trace.refuse(trace.line("evaluate", 50), 2 * GIB)
    trace.mark("recovered")
    trace.free(small)
    trace.free(trace.allocate(trace.line("overflow", 60), 8 * MIB, GIB, SPILL, spilled=6 * MIB))
    trace.free(weights)
    trace.allocate(trace.line("pin", 70), 3 * MIB, 2 * GIB, PINNED_HOST, HOST)
    return trace


def fine_tuning(script="/app/train.py", **process):
    """A cache of 200 MiB, and 8 MiB beside it. Its tensors peak at 160 MiB, at 5 ms; only after that are the
    weights known as such. It survives a refusal at 7 ms. PyTorch raises at 10 ms, with 130 MiB alive."""
    trace = Trace(**process)
    trace.open_pool(chunks=4)
    trace.sample(overhead=20 * MIB, limit=300 * MIB)
    llama = "/env/site-packages/transformers/modeling_llama.py"
    call = ("/env/site-packages/torch/nn/modules/module.py", "Module._call_impl", 1700)
    linear = ("/env/site-packages/torch/nn/modules/linear.py", "Linear.forward", 125)
    outer = call, (llama, "LlamaModel.forward", 400), (script, "train", 2)
    mlp = trace.origin(linear, call, (llama, "LlamaMLP.forward", 175), *outer)
    attention = trace.origin(linear, call, (llama, "LlamaAttention.forward", 254), *outer)
    segment = trace.in_cache(trace.line("first_to_need", 5))
    trace.allocate(segment, 200 * MIB)
    trace.declare_cache(segment)
    trace.allocate(trace.line("communicate", 6), 8 * MIB, 200 * MIB)
    weights = trace.tensor(trace.origin((script, "load", 1)), 100 * MIB)
    trace.step()
    trace.tensor(attention, 20 * MIB, ACTIVATIONS)
    hidden = trace.tensor(mlp, 40 * MIB, ACTIVATIONS)
    trace.free_tensor(hidden)
    trace.relabel(weights, WEIGHTS)
    trace.refuse(segment, 50 * MIB)
    trace.step()
    trace.tensor(mlp, 10 * MIB, ACTIVATIONS)
    trace.refuse(segment, 60 * MIB)
    trace.raise_error(mlp, 60 * MIB)
    return trace


def overlapping_ranges():
    """Two of NVTX's ranges that neither nest nor follow each other: from 1 to 3 ms, and from 2 to 4 ms."""
    trace = Trace()
    trace.allocate(trace.line("load", 10), MIB)
    first, second = trace.made_up_thread(), trace.made_up_thread()
    trace.begin_range("fetch", first)
    trace.begin_range("compute", second, wait=MS)
    trace.end_range(first, wait=MS)
    trace.end_range(second, wait=MS)
    return trace


def splitting():
    """A pause from 3 to 4 ms gives up. One from 4 to 7 ms leaves 14 MiB of the first of two chunks, in two
    pieces. Those go at 9 ms, and at 10 ms the slot has a whole chunk again."""
    trace = Trace()
    trace.open_pool(chunks=2)
    keep = trace.line("keep", 10)
    pieces = {0: 4 * MIB, 20 * MIB: 10 * MIB}
    blocks = [trace.allocate(keep, size, offset) for offset, size in pieces.items()]
    trace.allocate(keep, 60 * MIB, CHUNK)
    trace.pause(MS)
    trace.pages_gone(4 * MIB, 16 * MIB)
    trace.pages_gone(30 * MIB, 34 * MIB)
    trace.pause(3 * MS, splits=1, moved=14 * MIB, freed=50 * MIB)
    for block in blocks:
        trace.free(block)
    for offset, size in pieces.items():
        trace.pages_gone(offset, size)
    trace.add(12, 0, 0, 1)
    trace.add(12, 0, 0, 0, wait=MS)
    return trace


def long_run(pairs):
    """A spike of 40 MiB and a refusal, deep in the churn of 4 MiB blocks."""
    trace = Trace()
    trace.open_pool(chunks=1)
    loop = trace.line("loop", 5)
    trace.allocate(trace.line("load", 10), 2 * MIB)
    trace.churn(loop, 4 * MIB, pairs // 3, 2 * MIB)
    trace.free(trace.allocate(trace.line("spike", 7), 40 * MIB, 2 * MIB))
    trace.churn(loop, 4 * MIB, pairs // 3, 2 * MIB)
    trace.refuse(trace.line("greedy", 8), GIB)
    trace.churn(loop, 4 * MIB, pairs // 3, 2 * MIB)
    return trace


def hostile():
    trace = Trace(host=HOSTILE, command=[HOSTILE], name=HOSTILE)
    trace.open_pool(chunks=1)
    trace.count_pages(range(8))
    origin = trace.origin((b"x" + HOSTILE[2:].replace(b"/", b""), HOSTILE, 1))
    trace.begin_range(HOSTILE)
    trace.mark(HOSTILE)
    trace.allocate(origin, 4 * MIB)
    trace.page_event(trace.managed(origin, 2 * MIB, GIB), TO_DEVICE, MS, GIB, 2 * MIB)
    trace.refuse(origin, GIB)
    trace.count_pages([], HOSTILE)
    return trace


def paging():
    """One allocation bounces four times, and one is prefetched. The events come late and backwards, two are
    dropped, and transfers between devices are not counted."""
    trace = Trace()
    trace.count_pages(set(range(8)) - {BETWEEN_DEVICES})
    bouncing = trace.managed(trace.line("bounce", 11), 16 * MIB, 0)
    fetch = trace.line("fetch", 22)
    fetched = trace.managed(fetch, 8 * MIB, GIB)
    trace.add(36, fetch, fetched, 0, 0, signed(0), POOL_BASE + GIB, 8 * MIB, wait=100 * MS)
    for trip in reversed(range(4)):
        for page in range(8):
            time = (10 + 20 * trip + page) * MS
            trace.page_event(bouncing, TO_DEVICE, time, 2 * MIB * page, 2 * MIB)
            trace.page_event(bouncing, TO_HOST, time + 10 * MS, 2 * MIB * page, 2 * MIB)
            trace.page_event(bouncing, CPU_FAULT, time + 10 * MS, 2 * MIB * page, 1)
    trace.page_event(fetched, TO_DEVICE, 102 * MS, GIB, 8 * MIB, BY_PREFETCH)
    trace.add(37, 2)
    return trace


def write_ranks(folder):
    """Rank n starts n seconds late and holds (n + 1) * 10 MiB. All have one pid, and rank 1 has two cards."""
    folder.mkdir()
    for rank in range(3):
        trace = Trace(rank=rank, host=f"node{rank}", start=rank * 10**9)
        trace.allocate(trace.line("shard", 12), (rank + 1) * 10 * MIB, route=DRIVER)
        if rank == 1:
            trace.allocate(trace.line("stray", 13), 4 * MIB, GIB, DRIVER, device=1)
        trace.write(folder / f"{rank}.hbmtrace")
    return folder
