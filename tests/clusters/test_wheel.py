"""What a user does with the wheel on a system that has nothing else, and where they are not root."""

import json
import platform
import shutil
import subprocess
import zipfile

import pytest
from old_system import BUILD, SOURCE, OldSystem

JOB = """
import ctypes, hbmshim
cuda = ctypes.CDLL("libcuda.so.1")
context, block = ctypes.c_void_p(), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
for size in (100 << 20, 200 << 20):
    print(cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(size)))
hbmshim.mark("done")
"""


@pytest.fixture(scope="module")
def wheel(package):
    return package("*.whl")


@pytest.fixture(params=["2.28", "2.17"])
def shell(request, tmp_path, wheel):
    """Runs a script as a user whose home is /home/user, which holds the wheel."""
    system = OldSystem(request.param)
    shutil.copy(wheel, tmp_path)
    showing = ["--unshare-user", "--uid", "1000", "--gid", "1000", "--bind", tmp_path, "/home/user"]
    showing += ["--ro-bind", BUILD / "sim", "/usr/lib/driver", "--chdir", "/home/user"]

    def run(script):
        variables = {"HOME": "/home/user", "LD_LIBRARY_PATH": "/usr/lib/driver", "CUDASIM_DEVICES": "1G"}
        done = system.start(["bash", "-ec", script], showing, **variables)
        assert done.returncode == 0, done.stdout
        return done.stdout

    return run


def test_limit_trace_and_report(shell, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    source = SOURCE / "tests/packaging/consumer/app.c"
    old_glibc = f"-B{SOURCE}/.deps/sysroot/{platform.machine()}/lib"
    compile_app = ["cc", "-g", "-gz", old_glibc, f"-I{SOURCE}/shim/include", source, "-o", tmp_path / "app"]
    subprocess.run(compile_app, check=True)
    line = 1 + next(at for at, text in enumerate(source.read_text().splitlines()) if "4 << 20" in text)

    shell("python3 -m pip install --user --no-index --no-compile --disable-pip-version-check *.whl")
    output = shell(".local/bin/hbmshim run --limit 256M --trace py -- python3 job.py")
    assert [text for text in output.splitlines() if text.isdigit()] == ["0", "2"]
    assert "libunwind" not in output
    assert "job.py:8" in shell(".local/bin/hbmshim report py")

    assert shell(".local/bin/hbmshim run --trace c -- ./app") == "4 MiB from the pool\n"
    assert f"app.c:{line}" in shell(".local/bin/hbmshim report c")
    checkup = json.loads(shell(".local/bin/hbmshim doctor --json"))
    assert (
        checkup["checks"]["libunwind"]["status"]
        == checkup["devices"][0]["checks"]["self_test"]["status"]
        == "ok"
    )

    assert (tmp_path / ".local/include/hbmshim.h").exists()
    shell("python3 -m pip uninstall --yes hbmshim")
    assert [path for path in (tmp_path / ".local").rglob("*") if path.is_file()] == []


def test_auditwheel_agrees_with_the_tag(wheel):
    tag = f"manylinux_2_17_{platform.machine()}"
    assert "-py3-none-" in wheel.name and tag in wheel.name
    verdict = subprocess.check_output([SOURCE / ".deps/venv/bin/auditwheel", "show", wheel], text=True)
    assert f'consistent with the following platform tag: "{tag}"' in " ".join(verdict.split())


def test_what_is_bundled_has_its_licence_and_its_source(wheel, package):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith("share/doc/hbmshim/copyright")]
        notices = archive.read(name).decode()
    source = package("*-libdw-source.tar")
    for part in ("libunwind, in the library", "GNU LESSER GENERAL PUBLIC LICENSE", source.name):
        assert part in notices
    listing = subprocess.check_output(["tar", "--list", "--file", source], text=True)
    assert "scripts/sysroot.sh" in listing and ".orig.tar." in listing
