"""The Grafana dashboard's queries, on a real Prometheus that scrapes the exporter beside busy jobs."""

import json
import re
import urllib.error
import urllib.parse
from functools import partial
from operator import eq
from pathlib import Path

import pytest
from job import MIB, OUT_OF_MEMORY
from node_servers import Server, fetch, network_of, program
from podman import Node

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/kubernetes/chart/dashboard.json").read_text())
QUERIES = {
    f"{panel['title']}/{target['refId']}": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
VARIABLES = {one["name"]: one for one in DASHBOARD["templating"]["list"] if one["type"] == "query"}
EVERYTHING = {name: variable["allValue"] for name, variable in VARIABLES.items()}
# Faults that these jobs do not have.
ZERO = {"No answer/A", "Unreadable ledgers/A"}
# Two addresses make two nodes of one, so that a query which mixes nodes up fails or counts double.
TARGETS = ["127.0.0.1:9410", "127.0.0.2:9410"]


def ask(path, chosen=EVERYTHING, **parameters):
    values = chosen | {"__rate_interval": "10m"}
    filled = {key: re.sub(r"\$(\w+)", lambda at: values[at[1]], text) for key, text in parameters.items()}
    try:
        return json.loads(fetch(f"http://127.0.0.1:9090/api/v1/{path}?{urllib.parse.urlencode(filled)}"))[
            "data"
        ]
    except urllib.error.HTTPError as error:
        assert error.code == 503, error.read()  # while it starts
        raise


def series(query, chosen=EVERYTHING):
    return [(one["metric"], float(one["value"][1])) for one in ask("query", chosen, query=query)["result"]]


def choices(name, chosen=EVERYTHING):
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", VARIABLES[name]["query"]).groups()
    return ask(f"label/{label}/values", chosen, **{"match[]": selector})


@pytest.fixture(scope="module")
def prometheus(prefix):
    """Between two scrapes, a job is refused, spills, leaves the card and returns. Then one stays away and one
    waits, beside a process without hbmshim."""
    server, command = program("prometheus"), prefix / "bin/hbmshim"
    with Node(cards="4G") as node, network_of(node):
        for target in TARGETS:
            Server(node, [command, "metrics", "--listen", target])
        scrape = {"job_name": "hbmshim", "scrape_interval": "1s", "static_configs": [{"targets": TARGETS}]}
        node.write("/run/prometheus.yml", json.dumps({"scrape_configs": [scrape]}))
        options = ["--config.file=/run/prometheus.yml", "--storage.tsdb.path=/var/lib/prometheus"]
        prometheus = Server(node, [server, *options, "--web.listen-address=127.0.0.1:9090"])

        def job(group, *options):
            return node.launch([command, "run", "--pool=grow", f"--group={group}", *options, "--"])

        def seen_on_both(query):
            prometheus.wait_until(query, lambda: len(series(f"sum by (instance) ({query})")) == len(TARGETS))

        node.launch(["env"]).run("allocate", 100 * MIB)
        train, idle = job("train", "--limit=512M"), job("idle", "--limit=1G")
        spilling = job("spilling", "--limit=200M", "--spill=256M")
        block = train.new_block(101 * MIB)
        train.run("free", train.run("allocate", 64 * MIB))
        idle.new_block(32 * MIB)
        spilling.run("allocate", 256 * MIB)
        waiting = job("waiting", "--limit=512M", "--wait=1h")
        waiting.run("allocate", 300 * MIB)
        print("allocate", 300 * MIB, file=waiting.process.stdin, flush=True)
        seen_on_both("hbmshim_card_process_waiting == 1")

        assert train.attempt("allocate", 600 * MIB) == [OUT_OF_MEMORY]
        node.run(command, "suspend", "train", "--until-used")
        assert train.run("has_stamp", block, 101 * MIB, 1)
        node.run(command, "suspend", "idle")
        node.launch([command, "run", "--pool=256M", "--group=ahead", "--"]).run("allocate", MIB)
        seen_on_both('hbmshim_process_live_bytes{group="ahead"} > 0')
        yield prometheus


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_shows_what_the_jobs_did(prometheus, name):
    def answer():
        found = series(QUERIES[name]["expr"])
        return (name in ZERO or any(value > 0 for _, value in found)) and found

    found = prometheus.wait_until(f"{name} has data", answer, seconds=30)
    for labels, _ in found:
        assert set(re.findall(r"{{(\w+)}}", QUERIES[name]["legendFormat"])) <= set(labels)


def test_the_variables_choose_a_node_a_card_and_a_group(prometheus):
    assert choices("instance") == TARGETS
    (card,) = choices("card")
    chosen = {"instance": TARGETS[0], "card": card}
    assert choices("group", chosen) == ["ahead", "idle", "spilling", "train", "waiting"]

    def expect(name, group, is_right):
        """A scrape that takes over its second empties every series until the next."""

        def look():
            found = series(QUERIES[name]["expr"], chosen | {"group": group})
            return len(found) == 1 and is_right(found[0][1]) and found

        return prometheus.wait_until(f"{name} is right for {group}", look, seconds=30)[0][1]

    for title, count in {"Cards": 1, "Groups": 5, "Waiting": 1, "Off the card": 1}.items():
        expect(f"{title}/A", ".*", partial(eq, count))
    expect("Charge and limit/B", "train", partial(eq, 512 * MIB))
    expect("Waited for/A", "waiting", lambda value: value >= 300 * MIB)
    expect("Swapped out/A", "idle", lambda value: value >= 32 * MIB)
    expect("Swapped out/A", "train", partial(eq, 0))
    needed = sum(expect(f"Kinds of memory/{kind}", "train", bool) for kind in "AB")
    expect("Share of the limit needed/A", "train", partial(eq, pytest.approx(needed / (512 * MIB))))


def test_the_groups_add_up_to_the_card(prometheus):
    chosen = EVERYTHING | {"instance": TARGETS[0]}
    held = QUERIES["Held by group/A"]["expr"]
    found = prometheus.wait_until("it has data", lambda: series(held, chosen), seconds=30)
    assert "no group" in [labels["group"] for labels, _ in found]
    query = f'sum({held}) == sum(hbmshim_card_used_bytes{{instance="$instance"}})'
    prometheus.wait_until("they agree", lambda: series(query, chosen), seconds=30)
