"""Runs job.py in builds of PyTorch for the CPU, with cache.cpp as their cache and a simulated card."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

HERE = Path(__file__).parent
BUILD = Path(os.environ["BUILD_DIR"])
SIMULATOR = Path(os.environ["SIMULATOR"])
PYTHONS = {"old": Path("/usr/bin/python3"), "new": HERE.parents[1] / ".deps/pytorch/bin/python"}
FIND = """
import importlib.metadata, importlib.util
print(importlib.metadata.version("torch"), importlib.util.find_spec("torch").origin)
"""


@pytest.fixture(scope="session", params=PYTHONS)
def pytorch(request, tmp_path_factory):
    python = PYTHONS[request.param]
    found = python.exists() and subprocess.run([python, "-c", FIND], capture_output=True, text=True).stdout
    if not found:
        pytest.skip(f"{python} has no PyTorch")
    version, origin = found.strip().split(" ", 1)
    package, prefix = Path(origin).parent, python.parents[1]
    cache = tmp_path_factory.mktemp("cache") / "libc10_cuda.so"
    major = int(version.split(".")[0])
    command = [
        os.environ.get("CXX", "c++"),
        f"-std=c++{17 if major < 2 else 20}",
        "-shared",
        "-fPIC",
        "-O1",
        "-w",
    ]
    command += [
        f"-DTORCH_MAJOR={major}",
        *shlex.split(os.environ["CUDA_FLAGS"]),
        "-o",
        cache,
        HERE / "cache.cpp",
        SIMULATOR,
    ]
    for folder in (package, prefix):
        command += [f"-I{folder}/include", f"-L{folder}/lib"]
    subprocess.run([*command, "-lc10"], check=True)
    return SimpleNamespace(python=python, cache=cache, major=major)


@pytest.fixture
def report(tmp_path):
    def run(*options):
        command = [BUILD / "bin/hbmshim", "report", tmp_path / "trace", *options]
        text = subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, timeout=60).stdout
        return json.loads(text)["processes"][0] if "--json" in options else text

    return run


@pytest.fixture
def job(pytorch, tmp_path):
    """Returns what the scene has printed, and the log under `log`."""

    def run(scene, **settings):
        environment = {
            "LD_PRELOAD": str(BUILD / "lib/libhbmshim.so"),
            "LD_LIBRARY_PATH": str(SIMULATOR.parent),
            "CUDASIM_DEVICES": "1G",
            "CUDASIM_STATE": str(tmp_path / "cards"),
            "OMP_NUM_THREADS": "1",
            "HBMSHIM_RUNTIME_DIR": str(tmp_path),
            "HBMSHIM_TRACE": str(tmp_path / "trace"),
            **{f"HBMSHIM_{name}": value for name, value in settings.items()},
        }
        command = [pytorch.python, "-B", HERE / "job.py", pytorch.cache, scene]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return SimpleNamespace(log=done.stderr, **json.loads(done.stdout))

    return run
