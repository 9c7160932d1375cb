"""The allocators that a program can run under."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.build import CUDA_DIR, SHIM, TESTING_DIR


@dataclass(frozen=True)
class Contender:
    name: str
    preload: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_pool(self) -> bool:
        return self.preload is not None and self.variables.get("HBMSHIM_POOL") != "off"

    def with_variables(self, **variables: str) -> Contender:
        return replace(self, variables={**self.variables, **variables})

    def environment(self, log_file: Path) -> dict[str, str]:
        """The caller's environment, less whatever would choose an allocator behind this one's back."""
        choosers = ("LD_PRELOAD", "HBMSHIM_", "CUDA_DEVICE_MEMORY_", "PYTORCH_", "XLA_PYTHON_CLIENT_")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(choosers)}
        environment["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # as NVML counts
        environment["PYTHONUNBUFFERED"] = "1"
        if self.preload is not None:
            environment["LD_PRELOAD"] = str(self.preload)
            environment["HBMSHIM_LOG"] = "info"
            environment["HBMSHIM_LOG_FILE"] = str(log_file)
        return {**environment, **self.variables}


DRIVER = Contender("driver")
SYNC = Contender("sync", SHIM, {"HBMSHIM_FREE": "sync"})
ORDERED = Contender("ordered", SHIM, {"HBMSHIM_FREE": "ordered"})
# For programs that call cudaMallocAsync.
STREAM = Contender("stream", SHIM)
NO_POOL = Contender("pool off", SHIM, {"HBMSHIM_POOL": "off"})
# A process that has opened an RDMA device moves nothing.
RESTLESS = Contender("restless", TESTING_DIR / "libhbmshim_restless.so", {"NCCL_IB_DISABLE": "1"})
RECKLESS = Contender("reckless", TESTING_DIR / "libhbmshim_reckless.so")
BARE_POOL = Contender("bare pool", CUDA_DIR / "libbare_pool.so")
UNPROTECTED = Contender("unprotected", CUDA_DIR / "libbare_pool_no_wait.so")
