"""What must hold in a soak. Each function yields a line for each thing that does not."""

from plan import MIB

KIB = 1024
# The library keeps a one-byte block of the driver's in each context, and another once it has met a capture.
# After a suspend there are also the kernel and the key of its digests.
OWN_PAGES = 10 * MIB
# The real driver's overhead grows with its first uses of each route, and with its page tables.
OVERHEAD_GROWTH = 128 * MIB

NOTHING_AT_REST = ("pool_live", "pool_mapped", "growable", "windows", "spilled", "handles", "mappings")
# How much each may rise from the first half of the run to its end. Tables keep their largest size.
HOST_GROWTH = {"heap": 192 * KIB, "resident": 2 * MIB, "host_mappings": 24}
STEADY = ("descriptors", "threads", "reservations", "streams", "driver_blocks")
EVENT_GROWTH = 256
FEWEST_RESTS = 8

ROUTES = [
    "block",
    "pitched",
    "managed",
    "stream_ordered",
    "own_pool",
    "captured_graph",
    "graph_node",
    "array",
    "mipmap",
    "physical",
    "pinned",
    "registered",
    "growable",
    "window",
    "import",
]
EVENTS = [
    "captures",
    "checks",
    "forks",
    "kills",
    "lent",
    "limit_changes",
    "limit_refusals",
    "resizes",
    "threads",
]
MOVES = ["forced_moves", "splits", "suspends", "swap_outs", "returns"]


def left_over(vitals, entry, context_bytes, simulated):
    """A worker that has given everything back. `entry` is what its ledger says, if it has one."""
    for name in NOTHING_AT_REST:
        if vitals.get(name, 0) != 0:
            yield f"{name} is {vitals[name]}"
    kept = OWN_PAGES + vitals.get("graph_memory", 0)
    if entry is None:
        if simulated and vitals["on_card"] > context_bytes + 2 * MIB + kept:
            yield f"the card holds {vitals['on_card']} bytes for it"
        return
    for name in ("idle_bytes", "holes_bytes", "managed_bytes", "spilled_bytes"):
        if entry[name] != 0:
            yield f"the ledger has {name} = {entry[name]}"
    if entry["live_bytes"] > kept:
        yield f"the ledger has live_bytes = {entry['live_bytes']}"
    if entry["charge_bytes"] != entry["live_bytes"] + entry["overhead_bytes"]:
        yield f"its charge is not the sum of its figures: {entry}"
    if simulated and entry["charge_bytes"] != vitals["on_card"]:
        yield f"it is charged {entry['charge_bytes']} bytes, and the card holds {vitals['on_card']}"
    if entry["charge_bytes"] > context_bytes + kept + (2 * MIB if simulated else OVERHEAD_GROWTH):
        yield f"it is charged {entry['charge_bytes']} bytes"


def rise(history, name):
    """From the most in the first half to the least in the last quarter. A leak does that; noise does not."""
    values = [vitals[name] for vitals in history if name in vitals]
    if len(values) < FEWEST_RESTS:
        return 0
    return min(values[-(len(values) // 4) :]) - max(values[: len(values) // 2])


def growth(history, drivers_history):
    """`drivers_history` is of a worker without the library, if the driver may grow by itself."""
    allowances = dict.fromkeys(STEADY, 0) | {"events": EVENT_GROWTH} | HOST_GROWTH
    # The workspace of the digests goes with its context, and comes with the next suspend.
    allowances["driver_blocks"] = 1
    for name, allowance in allowances.items():
        if drivers_history:
            allowance = 8 * allowance + 2 * max(0, rise(drivers_history, name))
        if rise(history, name) > allowance:
            yield f"{name} keeps growing: {[vitals[name] for vitals in history]}"


def flaws_of_trace(report, counts, farewell):
    (process,) = report["processes"]
    if process["truncated"] or not process["complete"]:
        yield f"its trace is not whole: {report['warnings']}"
    if process["ending"] != ("open" if farewell == "kill" else "exited"):
        yield f"its trace ends as '{process['ending']}' after {farewell}"
    if process["allocations"] < counts.get("allocations", 0):
        yield f"its trace has {process['allocations']} allocations, of {counts['allocations']} or more"
    if farewell == "leave" and process["allocations"] != process["frees"]:
        yield f"its trace has {process['allocations']} allocations and {process['frees']} frees"


def not_exercised(counts, faults, spill, moves):
    optional = (["faults"] if faults else []) + (["spills_seen"] if spill else []) + (MOVES if moves else [])
    for name in (*ROUTES, *EVENTS, *optional):
        if counts[name] == 0:
            yield f"the soak has had no '{name}', and so shows nothing about that"
