"""Who the peers are, and how each is started. The programs are in peers/."""

import importlib.util
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.build import CUDA_DIR, program
from harness.contender import DRIVER, ORDERED, STREAM, SYNC, Contender

from sections.bench import WORKLOADS
from sections.turns import python

ASYNC = replace(DRIVER, name="async")
CUB = replace(DRIVER, name="CUB")
RMM = replace(DRIVER, name="RMM")
TORCH = replace(DRIVER, name="PyTorch")
# These strand less memory, but have to be split and merged for each block.
EXPANDABLE = replace(DRIVER, name="expandable").with_variables(
    PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True"
)
LIMITED = replace(STREAM, name="limit")  # the tournament sets a limit that fits the card
OWN = replace(DRIVER, name="own")


@dataclass(frozen=True)
class Peer:
    contender: Contender
    command: Sequence[str]


def is_installed(*packages: str) -> bool:
    missing = [package for package in packages if importlib.util.find_spec(package) is None]
    if missing:
        print(f"left out: what needs {' and '.join(missing)}")
    return not missing


def runtime_peers() -> list[Peer]:
    """The CUDA runtime's two allocators, without and with the shim."""
    return [
        *(Peer(contender, program("peer_toolkit", "malloc")) for contender in (DRIVER, SYNC, ORDERED)),
        *(Peer(contender, program("peer_toolkit", "async")) for contender in (ASYNC, STREAM, LIMITED)),
    ]


def native_peers() -> list[Peer]:
    peers = [*runtime_peers(), Peer(CUB, program("peer_toolkit", "cub")), Peer(OWN, program("peer_own"))]
    if (CUDA_DIR / "peer_rmm").exists():
        return [*peers, Peer(RMM, program("peer_rmm"))]
    print("left out: RMM, which the build did not find")
    return peers


def torch_peers(module: Path) -> list[Peer]:
    return [Peer(contender, python("torch_peer.py", str(module))) for contender in (TORCH, EXPANDABLE)]


def torch_compilation(module: Path) -> list[str]:
    """With nvcc, which knows where the CUDA headers are."""
    spec = importlib.util.find_spec("torch")
    assert spec is not None and spec.origin is not None
    torch = Path(spec.origin).parent
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    nvcc = shutil.which(os.environ.get("CUDACXX", "nvcc")) or f"{toolkit}/bin/nvcc"
    return [
        *(nvcc, "-std=c++20", "-O2", "-shared", "-Xcompiler=-fPIC", "-cudart=none", "-o", str(module)),
        *(f"-I{WORKLOADS.parent}", f"-I{torch}/include", str(WORKLOADS.parent / "peers" / "torch.cpp")),
        *(f"-L{torch}/lib", "-lc10_cuda", "-lc10"),
        *(f"-L{CUDA_DIR}", "-lpeer_workloads", f"-Xlinker=-rpath={CUDA_DIR}"),
    ]


def recordings(folder: Path) -> dict[Path, Peer]:
    """The runs to trace, by the file that each one's trace is to become."""
    commands = {}
    if is_installed("torch", "transformers"):
        commands["generation"] = python("generation.py")
    if is_installed("torch", "torchvision"):
        commands["training"] = python("resnet_steps.py", "3")
    uncached = SYNC.with_variables(HBMSHIM_POOL="grow", PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    return {
        folder / f"{name}.hbmtrace": Peer(uncached.with_variables(HBMSHIM_TRACE=str(folder / name)), command)
        for name, command in commands.items()
    }
