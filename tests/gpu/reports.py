"""What the tests of traces compare: the report, and what nvidia-smi says."""

import json
import subprocess

from harness.build import COMMAND
from harness.units import MIB


def report(folder, *options):
    return subprocess.run(
        [COMMAND, "report", folder, *options], check=True, text=True, stdout=subprocess.PIPE, timeout=60
    ).stdout


def only_process(folder):
    (process,) = json.loads(report(folder, "--json"))["processes"]
    return process


def smi_bytes():
    query = ["nvidia-smi", "--query-compute-apps=used_memory", "--format=csv,noheader,nounits"]
    return int(subprocess.run(query, check=True, text=True, capture_output=True, timeout=10).stdout) * MIB
