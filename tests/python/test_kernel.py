"""`python -m hbmshim.kernel`, and its kernel under Jupyter's own client."""

import ast
import contextlib
import json

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

MIB = 1 << 20
USERS_KERNELS = ".local/share/jupyter/kernels"


@contextlib.contextmanager
def started(machine, name, folder):
    """Gives a function that runs a cell, and returns the value of an expression after it."""
    manager = KernelManager(
        kernel_name=name,
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(machine.folder / USERS_KERNELS)]),
        ip="127.0.0.1",
        connection_file=str(machine.folder / "connection.json"),
    )
    manager.start_kernel(env=machine.environment, cwd=str(folder))
    client = manager.client()

    def cell(code, expression):
        reply = client.execute(code, user_expressions={"it": expression}, reply=True, timeout=60)["content"]
        if reply["status"] != "ok":
            return reply["ename"]
        return ast.literal_eval(reply["user_expressions"]["it"]["data"]["text/plain"])

    try:
        client.start_channels()
        client.wait_for_ready(60)
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_kernel_keeps_to_its_limit_and_makes_way_while_idle(machine, tmp_path):
    options = ["--limit", "800M", "--swap", "1G", "--swap-after", "0", "--trace", "out"]
    done = machine.python("-m", "hbmshim.kernel", *options)
    assert "Python 3 (hbmshim, limit 800M, swap 1G)" in done.stdout
    # The kernel has only ordinary variables, and gets its settings from the command.
    assert not any(name in machine.environment for name in ("LD_PRELOAD", "HBMSHIM_LIMIT"))

    with started(machine, "hbmshim", tmp_path) as cell:
        first = "import card, hbmshim; block = card.allocate(500); card.write(block, b'weights')"
        assert cell(first, "hbmshim.stats().limit_bytes") == 800 * MIB
        # The card has room for this, and the limit has not.
        assert cell("card.allocate(300)", "0") == "MemoryError"

        machine.python("-c", "import card; card.allocate(600)", shim=["--pool=grow", "--wait=30s"])
        assert cell("", "hbmshim.stats().swapped_bytes") > 0
        assert cell("data = card.read(block, 7)", "data, hbmshim.stats().swapped_bytes") == (b"weights", 0)
    # A relative path is taken from where the kernel was added, and not from the notebook's folder.
    assert len(list(machine.folder.glob("out/*.hbmtrace"))) == 1


def test_the_place_and_the_names_can_be_chosen_and_the_shells_settings_stay_out(machine):
    options = ["--prefix", "env", "--name", "small", "--display-name", "Small", "--priority", "-5", "--zero"]
    machine.python("-m", "hbmshim.kernel", *options, HBMSHIM_LIMIT="1G")
    spec = json.loads((machine.folder / "env/share/jupyter/kernels/small/kernel.json").read_text())
    assert spec["display_name"] == "Small"
    assert spec["argv"][:5] == [str(machine.command), "run", "--priority=-5", "--zero=true", "--"]


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--limit", "lots"], 125, "--limit: cannot read 'lots'"),
        (["--limt", "20G"], 125, "the nearest is --limit"),
        (["--limit", "20", "G"], 2, "'G' is neither an option nor the value of one"),
        (["--name", ".."], 2, "cannot be the name"),
    ],
)
def test_a_mistake_adds_no_kernel(machine, options, status, cause):
    assert cause in machine.python("-m", "hbmshim.kernel", *options, status=status).stderr
    assert not (machine.folder / ".local").exists()


def test_without_ipykernel_it_says_how_to_get_it(machine):
    # -S leaves out the environment's packages.
    assert "-m pip install ipykernel" in machine.python("-S", "-m", "hbmshim.kernel", status=1).stderr
