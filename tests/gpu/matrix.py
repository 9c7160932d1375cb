"""The programs that must give the same results with and without the shim."""

import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from comparison import DRIVERS_POOLS
from harness.build import program
from harness.contender import Contender
from harness.outcome import Outcome
from harness.process import Process

from scripts import PYTHON_SECONDS, WORKLOADS, is_installed, script

# Repeatable results, a fair share of a card and of cores that a dozen programs use at once, no network.
COMMON = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
COMPILE_CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUPY_CACHE_DIR")

NO_CACHE = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
ASYNC_BACKEND = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
# As variables, which other MPIs ignore.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm_rsh_agent": "false",  # or it insists on finding ssh
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}
TORCHRUN = (
    *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1"),
)


@dataclass(frozen=True)
class Workload:
    name: str
    command: Sequence[str]
    packages: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    processes: int = 1  # that the pool must have served
    launcher: str | None = None
    is_brief: bool = False  # may free its blocks before the restless library has moved any

    def missing(self) -> list[str]:
        missing = [f"the Python package {name}" for name in self.packages if not is_installed(name)]
        if self.launcher is not None and shutil.which(self.launcher) is None:
            missing.append(self.launcher)
        return missing

    def run(self, contender: Contender, seconds: float = PYTHON_SECONDS) -> Outcome:
        # An empty cache, so that compiling happens under every contender.
        with tempfile.TemporaryDirectory(prefix="hbmshim-cache-") as cache:
            variables = {**COMMON, **dict.fromkeys(COMPILE_CACHES, cache), **self.variables}
            command = [self.launcher, *self.command] if self.launcher else self.command
            with Process(command, contender.with_variables(**variables)) as process:
                return process.wait(seconds)


def training(allocator: str, variables: Mapping[str, str]) -> Workload:
    return Workload(f"train_{allocator}", script("torch_train.py", allocator), ["torchvision"], variables)


BUSY_STREAMS = Workload("streams_threads_textures", program("busy_streams"))

# The slowest come first, so that the last to start do not hold up the end.
MATRIX = (
    Workload("torch_compile", script("torch_compiled.py"), ["torch", "triton"]),
    Workload("torchrun", [*TORCHRUN, str(WORKLOADS / "torch_ranks.py"), "gloo"], ["torch"], processes=2),
    Workload("transformers", script("generate_text.py"), ["torch", "transformers"]),
    Workload("multiprocessing", script("torch_sharing.py"), ["torch"], processes=2),
    training("no_cache", NO_CACHE),
    training("cache", {}),
    training("expandable", EXPANDABLE),
    training("async", ASYNC_BACKEND),
    replace(training("async", ASYNC_BACKEND | DRIVERS_POOLS), name="train_drivers_pools"),
    Workload("nccl", script("torch_ranks.py", "nccl"), ["torch"]),
    Workload("cublas_cufft_cudnn", script("torch_libraries.py"), ["torch"], NO_CACHE),
    Workload("torch_graphs", script("torch_graphs.py"), ["torch"]),
    Workload("triton", script("triton_softmax.py"), ["torch", "triton"], NO_CACHE),
    Workload("jax", script("jax_arrays.py"), ["jax"]),
    Workload(
        "jax_async", script("jax_arrays.py", "async"), ["jax"], {"XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async"}
    ),
    Workload("mpirun", ["-n", "2", *script("mpi_ranks.py")], ["cupy", "mpi4py"], OPEN_MPI, 2, "mpirun"),
    Workload("cupy", script("cupy_arrays.py"), ["cupy"]),
    Workload("cupy_async", script("cupy_arrays.py", "async"), ["cupy"]),
    BUSY_STREAMS,
    Workload("cuda_python", script("cuda_python.py"), ["cuda.bindings", "numpy"], is_brief=True),
    Workload("cudart_static", program("runtime_static"), is_brief=True),
    Workload("cudart_shared", program("runtime_shared"), is_brief=True),
    Workload("thrust", program("thrust_sort"), is_brief=True),
)
