"""Who takes part in a soak, and how large it is."""

import random
from dataclasses import dataclass

MIB = 1 << 20
DRIVERS = {"11.8": "11080", "12.2": "12020", "13.0": "13000"}


@dataclass(frozen=True)
class Role:
    name: str
    settings: dict
    group: str | None = (
        "main"  # None: no limit, no trace and no spill, so the library takes its fastest paths
    )
    shim: bool = True
    renews: bool = False  # makes a new context after each rest
    restless: bool = False  # runs under tests/restless, which moves its live memory all the time


@dataclass(frozen=True)
class Plan:
    survivors: tuple
    mortals: int  # at one time
    groups: tuple
    worker_bytes: int
    context_bytes: int
    limits: tuple  # the lowest and the highest
    life_seconds: float  # the longest that a mortal lives
    variables: dict

    def any_mortal(self, dice: random.Random) -> Role:
        settings = {
            "HBMSHIM_POOL": dice.choice(["auto", "grow", "grow", "64M", "off"]),
            "HBMSHIM_FREE": dice.choice(["sync", "ordered"]),
            "HBMSHIM_SPILL": dice.choice(["none", "128M"]),
            "HBMSHIM_ZERO": dice.choice("0001"),
            "HBMSHIM_WAIT": dice.choice(["0", "0", "20ms"]),
            "HBMSHIM_NATIVE_ABOVE": dice.choice(["none", "none", "4M"]),
            "HBMSHIM_ASYNC": dice.choice(["pool", "pool", "driver"]),
            "HBMSHIM_MOVE": dice.choice("01111"),
            "HBMSHIM_SWAP": dice.choice(["none", "64M", "256M"]),
            "HBMSHIM_SWAP_AFTER": "200ms",
            "HBMSHIM_TURN": "300ms",
            "HBMSHIM_PRIORITY": dice.choice(["-1", "0", "0", "1"]),
        }
        restless = dice.random() < 0.25
        name = "mortal " + ",".join([*settings.values(), *(["restless"] if restless else [])])
        return Role(name, settings, dice.choice(self.groups), restless=restless)


LANES = 4
MANAGED_BYTES = 32 * MIB  # for each worker

SURVIVORS = (
    Role("sync", {"HBMSHIM_POOL": "auto", "HBMSHIM_FREE": "sync", "HBMSHIM_SPILL": "256M"}),
    Role("ordered", {"HBMSHIM_POOL": "grow", "HBMSHIM_FREE": "ordered", "HBMSHIM_SPILL": "256M"}),
    Role("renewing", {"HBMSHIM_POOL": "128M", "HBMSHIM_FREE": "ordered"}, renews=True),
    Role("bare", {"HBMSHIM_POOL": "grow"}, group=None),
    # Shows what the driver does by itself.
    Role("no shim", {}, group=None, shim=False),
)

# The card has less room than the two limits together, so it is full at times too. Most of it is reserved: on
# a small card a chunk is a single page, and has no holes.
SIMULATED = Plan(
    survivors=(
        *SURVIVORS,
        Role("neighbour", {"HBMSHIM_POOL": "auto", "HBMSHIM_SPILL": "64M"}, "other"),
        Role("restless", {"HBMSHIM_POOL": "grow"}, "other", restless=True),
    ),
    mortals=4,
    groups=("main", "main", "other"),
    worker_bytes=256 * MIB,
    context_bytes=32 * MIB,
    limits=(400 * MIB, 1600 * MIB),
    life_seconds=8,
    variables={
        "CUDASIM_DEVICES": "64G",
        "CUDASIM_RESERVED_BYTES": f"{64 * 1024 - 2560}M",
        "CUDASIM_CONTEXT_BYTES": "32M",
    },
)

# Seven contexts, of which five are under the limit. With the other two workers it stays below 8 GiB.
CARD = Plan(
    survivors=SURVIVORS,
    mortals=2,
    groups=("main",),
    worker_bytes=256 * MIB,
    context_bytes=600 * MIB,
    limits=(2800 * MIB, 4800 * MIB),
    life_seconds=12,
    variables={},
)
