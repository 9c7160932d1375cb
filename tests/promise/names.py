"""The names that users may rely on. Add to these lists, and never take from them."""

SWITCH = ["1", "0", "on", "off", "true", "false", "yes", "no"]
UUID = "51d00000-0000-4000-8000-000000000000"

# By key, with a value of each form. `config` is a variable and an option, and no key.
SETTINGS = {
    "pool": ["auto", "grow", "off", "8G", "7.5GiB", "8gb", "4096", "50%"],
    "free": ["sync", "ordered"],
    "async": ["pool", "driver"],
    "native_above": ["512M", "0", "none"],
    "zero": SWITCH,
    "move": SWITCH,
    "rdma": ["auto", *SWITCH],
    "disable": SWITCH,
    "limit": ["20G", "25%", "0=20G,1=8G", f"4G,GPU-{UUID}=20G", f"MIG-{UUID}=5G", "none"],
    "group": ["train", "serve-%c"],
    "share_group": SWITCH,
    "wait": ["0", "30", "500ms", "30s", "2m", "1h"],
    "spill": ["32G", "none"],
    "swap": ["32G", "none"],
    "swap_after": ["0", "500ms", "2s"],
    "turn": ["30s", "2m"],
    "priority": ["0", "-5", "+7"],
    "max_priority": ["1000000"],
    "trace": ["/out", "off"],
    "trace_cap": ["64K", "512G"],
    "uvm": SWITCH,
    "cupti": ["/opt/libcupti.so"],
    "log": ["warn", "error", "critical", "off", "info", "debug", "trace"],
    "log_file": ["stderr", "/dev/null"],
    "runtime_dir": ["/run/quota-%u"],
    "config": [],  # a file that exists
}
HAMI_LIMITS = ["CUDA_DEVICE_MEMORY_LIMIT", "CUDA_DEVICE_MEMORY_LIMIT_0"]

# Each also has -h and --help.
COMMANDS = {
    "run": " ".join("--" + key.replace("_", "-") for key in SETTINGS),
    "status": "--runtime-dir --json --user",
    "top": "--runtime-dir",
    "limit": "--runtime-dir --user",
    "suspend": "--runtime-dir --pid --user --until-used --timeout",
    "resume": "--runtime-dir --pid --user",
    "metrics": "--runtime-dir --listen --hide-commands",
    "report": "--rank --pid --symbols --top --stacks --json --html --short-lived --max-peak --fail-on-leak "
    "--since",
    "diff": "--rank --pid --symbols --top --stacks --json",
    "export": "--rank --pid --symbols -f --format -o --output --measure --short-lived --pinned-host "
    "--every-event",
    "doctor": "--runtime-dir --json --no-self-test --timeout --root",
    "cdi": "--cdi-dir " + " ".join("--" + key.replace("_", "-") for key in SETTINGS if key != "config"),
}
FORMATS = ["pprof", "chrome", "folded"]
MEASURES = [
    "peak_bytes",
    "peak_blocks",
    "leaked_bytes",
    "leaked_blocks",
    "allocated_bytes",
    "allocations",
    "short_lived_bytes",
    "short_lived_blocks",
]

# c_api.cpp has their types.
FUNCTIONS = [
    "hbmshim_api_version",
    "hbmshim_status_string",
    "hbmshim_get_stats",
    "hbmshim_trim",
    "hbmshim_swap_out",
    "hbmshim_mark",
    "hbmshim_range_push",
    "hbmshim_range_pop",
    "hbmshim_block_allocated",
    "hbmshim_block_freed",
    "hbmshim_growable_create",
    "hbmshim_growable_resize",
    "hbmshim_growable_size",
    "hbmshim_growable_destroy",
    "hbmshim_window_alloc",
    "hbmshim_window_largest",
    "hbmshim_window_free",
]
