"""The chart on a real API server: what it admits and refuses, and what the admitted pods get under podman."""

import base64
import contextlib
import http.server
import json
import re
import ssl
import subprocess
import threading

import pytest
from job import MIB, OUT_OF_MEMORY
from kube_api import CERTIFICATE, KEY, Cluster, RefusedError
from kube_node import IMAGE, Pod, VolumeMissingError, build_image, by_name
from node_servers import fetch, network_of, program, wait_until
from podman import Node

ADMISSION = "/apis/admissionregistration.k8s.io"
LIBRARY = "/var/lib/hbmshim/libhbmshim.so"
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
NAMESPACES = {
    "hbmshim": {},
    "team": {},
    "urgent": {"hbmshim/max-priority": "10"},
    "listed": {"pod-security.kubernetes.io/enforce": "restricted"},
    "unlisted": {"pod-security.kubernetes.io/enforce": "baseline"},
}


def container(name="main", user=None, **more):
    return {"name": name, "image": "job"} | ({"securityContext": {"runAsUser": user}} if user else {}) | more


def pod(*containers, spec=None, name="job-", **annotations):
    metadata = {"generateName": name, "annotations": {f"hbmshim/{k}": v for k, v in annotations.items()}}
    return {"metadata": metadata, "spec": {"containers": list(containers) or [container()]} | (spec or {})}


def variables(container):
    names = [variable["name"] for variable in container.get("env", [])]
    assert len(names) == len(set(names))
    return {variable["name"]: variable.get("value") for variable in container.get("env", [])}


def has_library(container):
    return "/etc/ld.so.preload" in [mount["mountPath"] for mount in container.get("volumeMounts", [])]


def group_of(started):
    return started.variables(started.containers["main"])["HBMSHIM_GROUP"]


def refusal(cluster, manifest, namespace="team"):
    """Empty if it is admitted."""
    try:
        cluster.add_pod(manifest, namespace, dry_run=True)
    except RefusedError as error:
        return str(error)
    return ""


@pytest.fixture(scope="module")
def chart(prefix):
    return prefix / "share/hbmshim/kubernetes/chart"


@pytest.fixture(scope="module")
def cluster(prefix, chart):
    for name in ("etcd", "kube-apiserver", "helm", "podman"):
        program(name)
    with Node(cards="1G") as node, network_of(node):
        cluster = Cluster(node)
        build_image(node, prefix)
        cluster.wait_until_ready()
        for name, labels in NAMESPACES.items():
            cluster.add_namespace(name, labels)
        values = f"image={IMAGE},policy.restrictedNamespaces={{listed}},dashboard.enabled=true"
        values += ",policy.env.HBMSHIM_SWAP_AFTER=1h,policy.env.HBMSHIM_TURN=1h"
        cluster.helm("install", "hbmshim", chart, "--namespace=hbmshim", f"--set={values}")

        def is_in_force():
            return (
                "cannot read" in refusal(cluster, pod(limit="much"))
                and not refusal(cluster, pod(priority="10"), "urgent")
                and has_library(cluster.add_pod(pod(limit="1Gi"), dry_run=True)["spec"]["containers"][0])
            )

        wait_until("both policies are in force", is_in_force)
        yield cluster


@pytest.fixture(scope="module")
def daemon(cluster):
    """The DaemonSet's pod, as its controller would make it, after its init container has run."""
    template = cluster.call("GET", "/apis/apps/v1/namespaces/hbmshim/daemonsets/hbmshim")["spec"]["template"]
    template["metadata"]["name"] = "hbmshim"
    daemon = Pod(cluster, cluster.add_pod(template, "hbmshim"), address="127.0.0.2")
    daemon.run("install")
    return daemon


@pytest.fixture
def start(cluster, daemon):
    """Admits a pod and runs its init containers. Its puppets end with the test."""

    def start(manifest, namespace="team"):
        started = Pod(cluster, cluster.add_pod(manifest, namespace))
        for init in started.spec.get("initContainers", []):
            started.run(init["name"])
        return started

    yield start
    for puppet in cluster.node.puppets:
        if puppet.process.returncode is None:
            puppet.end()


def test_the_chart_passes_lint_and_has_the_products_version(cluster, chart, prefix):
    everything = (
        f"--set=image={IMAGE},policy.version=v1,exporter.podMonitor.enabled=true,dashboard.enabled=true"
    )
    cluster.helm("lint", "--strict", chart, everything)
    version = cluster.node.run(prefix / "bin/hbmshim", "--version").stdout.split()[-1]
    assert re.findall(r"ersion: (\d\S+)", (chart / "Chart.yaml").read_text()) == [version, version]
    shipped = cluster.call("GET", "/api/v1/namespaces/hbmshim/configmaps/hbmshim-dashboard")["data"]
    assert shipped["hbmshim.json"] == (chart / "dashboard.json").read_text()


def test_the_policys_version_follows_the_cluster(cluster, chart):
    def render(*options, status=0):
        return cluster.helm("template", chart, f"--set=image={IMAGE}", *options, status=status)

    assert "k8s.io/v1\nkind: MutatingAdmissionPolicy\n" in render("--kube-version=1.36.0").stdout
    assert "--feature-gates=MutatingAdmissionPolicy=true" in render("--kube-version=1.35.0", status=1).stderr
    bare = render("--kube-version=1.31.0", "--set=policy.enabled=false,exporter.enabled=false").stdout
    assert re.findall(r"^kind: (\w+)", bare, re.MULTILINE) == ["NetworkPolicy", "DaemonSet"]
    assert "ingress:" not in bare
    assert "maxPrio" in render("--set=policy.maxPrio=3", status=1).stderr


def test_other_pods_are_left_alone(cluster):
    plain = pod(container(env=[{"name": "HBMSHIM_LIMIT", "value": "anything"}]))
    for annotations in (
        None,
        {"note": "hbmshim/limit"},
        {"example.com/hbmshim": "x", "hbmshimmer/limit": "x"},
    ):
        plain["metadata"]["annotations"] = annotations
        spec = cluster.add_pod(plain, "unlisted", dry_run=True)["spec"]
        assert spec["containers"][0]["env"] == plain["spec"]["containers"][0]["env"]
        assert "hbmshim" not in json.dumps(spec)


def test_every_container_gets_the_settings_and_keeps_its_own(cluster):
    own_variables = [
        {"name": "LD_PRELOAD", "value": "libjemalloc.so"},
        {"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "1"}}},
    ]
    overridden = [{"name": "HBMSHIM_LIMIT", "value": "80G"}, {"name": "HBMSHIM_PRIORITY", "value": "99"}]
    own_mount = {"name": "shm", "mountPath": "/dev/shm"}
    own_volume = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}}
    main = container(env=own_variables + overridden, volumeMounts=[own_mount])
    inits = [container("prepare"), container("sidecar", restartPolicy="Always")]
    manifest = pod(
        main,
        container("second"),
        spec={"initContainers": inits, "volumes": [own_volume]},
        limit="20Gi",
        swap="40Gi",
    )
    spec = cluster.add_pod(manifest, dry_run=True)["spec"]

    everyone = spec["initContainers"] + spec["containers"]
    assert list(by_name(everyone)) == ["prepare", "sidecar", "main", "second"]
    for one in everyone:
        got = variables(one)
        assert [got[f"HBMSHIM_{key}"] for key in ("LIMIT", "SWAP", "PRIORITY")] == ["20Gi", "40Gi", "0"]
        assert has_library(one)
    assert len({variables(one)["HBMSHIM_GROUP"] for one in everyone}) == 1
    assert spec["containers"][0]["env"][-2:] == own_variables
    assert own_mount in spec["containers"][0]["volumeMounts"]
    assert own_volume in spec["volumes"]


def test_only_the_named_containers_get_it(cluster):
    containers = container("proxy"), container("main"), container("second")
    spec = cluster.add_pod(pod(*containers, containers="main, second", limit="1G"), dry_run=True)["spec"]
    assert list(map(has_library, spec["containers"])) == [False, True, True]
    assert "env" not in spec["containers"][0]
    assert 'no container "mian"' in refusal(cluster, pod(containers="mian", limit="1G"))
    assert 'no container ""' in refusal(cluster, pod(containers="", limit="1G"))


@pytest.mark.parametrize("namespace", ["team", "listed"])
def test_a_copy_of_an_admitted_pod_is_not_changed_again(cluster, namespace):
    first = cluster.add_pod(pod(container(securityContext=RESTRICTED), limit="1G"), namespace, dry_run=True)
    copy = pod(limit="1G") | {"spec": first["spec"]}
    second = cluster.add_pod(copy, namespace, dry_run=True)["spec"]
    assert second["containers"] == first["spec"]["containers"]
    assert by_name(second["volumes"]) == by_name(first["spec"]["volumes"])
    assert list(by_name(second.get("initContainers", []))) == ["hbmshim-install"] * (namespace == "listed")


@contextlib.contextmanager
def sidecar_injector(cluster):
    """A webhook as a service mesh has, which the API server calls after the policies."""
    patch = [
        {"op": "add", "path": f"/spec/{key}/0", "value": container(name, securityContext=RESTRICTED)}
        for key, name in (("containers", "proxy"), ("initContainers", "mesh"))
    ]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            review["response"] = {
                "uid": review.pop("request")["uid"],
                "allowed": True,
                "patchType": "JSONPatch",
                "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
            }
            body = json.dumps(review).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.node.path(CERTIFICATE), cluster.node.path(KEY))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        webhook = {
            "name": "mesh.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "objectSelector": {"matchLabels": {"mesh": "on"}},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
            ],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(cluster.node.path(CERTIFICATE).read_bytes()).decode(),
            },
        }
        configuration = {"metadata": {"name": "mesh"}, "webhooks": [webhook]}
        cluster.call("POST", f"{ADMISSION}/v1/mutatingwebhookconfigurations", configuration)
        try:
            yield
        finally:
            server.shutdown()


def test_containers_that_a_webhook_adds_get_it_too(cluster):
    manifest = pod(container(securityContext=RESTRICTED), limit="1G")
    manifest["metadata"]["labels"] = {"mesh": "on"}

    def injected():
        spec = cluster.add_pod(manifest, "listed", dry_run=True)["spec"]
        return len(spec["containers"]) == 2 and spec

    with sidecar_injector(cluster):
        spec = wait_until("the webhook is called", injected)
    assert list(by_name(spec["initContainers"])) == ["hbmshim-install", "mesh"]
    for one in spec["initContainers"][1:] + spec["containers"]:
        assert has_library(one)
        assert variables(one)["HBMSHIM_LIMIT"] == "1G"


GOOD = {
    "limit": [
        "20Gi",
        "20G",
        "20gb",
        " 20 GiB ",
        "7.5Gi",
        ".5T",
        "20480Mi",
        "25%",
        "100%",
        "0=20Gi, 1=8Gi",
        "4G,0=50%",
    ],
    "swap": ["40Gi", "9999999Ti", "0G", "none"],
    "priority": ["0", "+0", "-1000000"],
}
BAD = {
    "limit": [
        *(
            "",
            "20",
            "0",
            "0Gi",
            "1=0.0%",
            "101%",
            "-1G",
            "7,5G",
            "1e9",
            "20Gi,",
            "8G,4G",
            "0=8G,0=4G",
            "none",
        ),
        *("99999999Ti", "20Gi\n", "20\N{KELVIN SIGN}", "$(SECRET)", "1G; id", "1G' + 'x", '1G"}]'),
    ],
    "swap": ["", "40", "25%", "true", "40Gi\n", "40\N{KELVIN SIGN}", "$(SECRET)"],
    "priority": ["", "high", "1.5", "-1000001", "9" * 30, "0\n"],
}


@pytest.mark.parametrize("key", GOOD)
def test_the_library_can_read_what_is_admitted(cluster, prefix, key):
    name = f"HBMSHIM_{key.upper()}"
    for value in GOOD[key]:
        (admitted,) = cluster.add_pod(pod(**{key: value}), dry_run=True)["spec"]["containers"]
        assert variables(admitted)[name] == value
        line = [prefix / "bin/hbmshim", "run", "/bin/true"]
        done = subprocess.run(line, env={name: value}, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("key", BAD)
def test_a_bad_value_is_refused_with_the_right_forms(cluster, key):
    for value in BAD[key]:
        quoted = json.dumps(value, ensure_ascii=False)
        assert f"hbmshim/{key}: cannot read {quoted}; expected " in refusal(cluster, pod(**{key: value}))


@pytest.mark.parametrize("key", ["hbmshim/limt", "hbmshim/Limit", "hbmshim.io/limit"])
def test_a_misspelt_annotation_is_refused(cluster, key):
    manifest = pod()
    manifest["metadata"]["annotations"] = {key: "1G"}
    assert f"{key} is not known" in refusal(cluster, manifest)


def test_the_namespace_sets_the_highest_priority(cluster):
    assert "the highest in namespace team is 0" in refusal(cluster, pod(priority="1"))
    assert refusal(cluster, pod(priority="10"), "urgent") == ""
    assert "the highest in namespace urgent is 10" in refusal(cluster, pod(priority="11"), "urgent")


def workload(kind, template):
    template["metadata"] = {"labels": {"app": "job"}, "annotations": template["metadata"]["annotations"]}
    if not kind.endswith("jobs"):
        spec = {"selector": {"matchLabels": {"app": "job"}}, "template": template}
    else:
        template["spec"]["restartPolicy"] = "Never"
        spec = {"template": template}
    if kind == "cronjobs":
        spec = {"schedule": "@daily", "jobTemplate": {"spec": spec}}
    path = f"/apis/{'batch' if kind.endswith('jobs') else 'apps'}/v1/namespaces/team/{kind}"
    return path, {"metadata": {"name": "job"}, "spec": spec}


@pytest.mark.parametrize("kind", ["deployments", "statefulsets", "daemonsets", "jobs", "cronjobs"])
def test_a_workload_is_refused_before_it_makes_pods(cluster, kind):
    with pytest.raises(RefusedError, match='cannot read "20"'):
        cluster.call("POST", *workload(kind, pod(limit="20")))

    path, plain = workload(kind, pod())
    cluster.call("POST", f"{path}?dryRun=All", plain)
    plain["metadata"]["annotations"] = {"hbmshim/limit": "20Gi"}
    with pytest.raises(RefusedError, match="put it in the metadata of its pod template"):
        cluster.call("POST", path, plain)

    cluster.call("POST", *workload(kind, pod(limit="20Gi")))
    cluster.call("PATCH", f"{path}/job", {"metadata": {"labels": {"new": "label"}}})
    if kind != "jobs":
        cluster.call("PATCH", f"{path}/job", workload(kind, pod(limit="30Gi"))[1])
        with pytest.raises(RefusedError, match='cannot read "30"'):
            cluster.call("PATCH", f"{path}/job", workload(kind, pod(limit="30"))[1])


def test_a_pods_annotations_are_fixed_and_the_rest_is_not(cluster):
    for manifest in (pod(limit="1G"), pod()):
        path = f"/api/v1/namespaces/team/pods/{cluster.add_pod(manifest)['metadata']['name']}"
        cluster.call("PATCH", path, {"metadata": {"annotations": {"note": "seen"}}})
        with pytest.raises(RefusedError, match="only when it is created"):
            cluster.call("PATCH", path, {"metadata": {"annotations": {"hbmshim/limit": "2G"}}})
        cluster.call("DELETE", path)


def test_pod_security_refuses_the_nodes_library(cluster):
    assert "hostPath" in refusal(cluster, pod(limit="1G"), "unlisted")


def test_a_pod_waits_until_the_library_is_there(cluster, start):
    library = cluster.node.path(LIBRARY)
    aside = library.rename(library.with_name("aside"))
    try:
        with pytest.raises(VolumeMissingError, match=LIBRARY):
            start(pod(limit="1G"))
    finally:
        aside.rename(library)


def test_a_library_that_cannot_be_loaded_is_not_installed(cluster, daemon):
    folder = cluster.node.path(LIBRARY).parent
    cluster.node.run("mount", "-t", "tmpfs", "-o", "noexec,mode=755", "tmpfs", "/var/lib/hbmshim")
    try:
        assert "noexec" in daemon.run("install", status=1).stderr
        assert [file.name for file in folder.iterdir()] == ["ld.so.preload"]
    finally:
        cluster.node.run("umount", "/var/lib/hbmshim")


def test_a_pod_has_one_limit_which_lasts_through_an_upgrade(cluster, daemon, start):
    # Longer than a group's name can be, so that the two pods differ only in their uids.
    manifest = pod(container(user=1000), container("second", user=2000), name="n" * 60, limit="384Mi")
    first, twin = start(manifest), start(manifest)
    one, other = first.puppet(), first.puppet("second")
    one.run("allocate", 200 * MIB)
    assert other.attempt("allocate", 200 * MIB) == [OUT_OF_MEMORY]

    library = cluster.node.path(LIBRARY)
    with library.open("rb") as old:
        daemon.run("install")
        assert not library.samefile(f"/proc/self/fd/{old.fileno()}")
    newcomer = twin.puppet()
    newcomer.run("allocate", 200 * MIB)
    assert newcomer.attempt("allocate", 200 * MIB) == [OUT_OF_MEMORY]
    assert one.attempt("allocate", 200 * MIB) == [OUT_OF_MEMORY]

    daemon.run("tools", "hbmshim", "limit", group_of(first), "640Mi")
    other.run("allocate", 200 * MIB)


def test_without_a_limit_of_the_pods_each_container_keeps_its_own(start):
    def under_hami(name, limit):
        return container(name, env=[{"name": "CUDA_DEVICE_MEMORY_LIMIT_0", "value": limit}])

    job = start(pod(under_hami("main", "300m"), under_hami("second", "700m"), name="n" * 60, swap="1Gi"))
    small, large = job.puppet(), job.puppet("second")
    assert small.attempt("allocate", 400 * MIB) == [OUT_OF_MEMORY]
    large.run("allocate", 400 * MIB)


def test_the_manuals_variables_give_one_limit_without_the_policy(start):
    settings = {"LIMIT": "384Mi", "GROUP": "container", "RUNTIME_DIR": "/pod", "SHARE_GROUP": "1"}
    env = [{"name": f"HBMSHIM_{key}", "value": value} for key, value in settings.items()]
    env.append({"name": "LD_PRELOAD", "value": "/opt/libhbmshim.so"})
    mounts = [{"name": "pod", "mountPath": "/pod"}, {"name": "library", "mountPath": "/opt/libhbmshim.so"}]
    volumes = [{"name": "pod"}, {"name": "library", "hostPath": {"path": LIBRARY, "type": "File"}}]
    users = {"main": 1000, "second": 2000}
    containers = [container(name, user, env=env, volumeMounts=mounts) for name, user in users.items()]
    one, other = map(start(pod(*containers, spec={"volumes": volumes})).puppet, users)
    one.run("allocate", 200 * MIB)
    assert other.attempt("allocate", 200 * MIB) == [OUT_OF_MEMORY]


def test_an_urgent_pod_takes_the_room_and_the_exporter_sees_it(daemon, start):
    """The fixture's times are so long that only the priority can make the first pod leave."""
    exporter = daemon.serve("exporter")
    patient_pod = start(pod(container(securityContext=RESTRICTED), limit="50%", swap="1Gi"), "listed")
    patient = patient_pod.puppet()
    block = patient.new_block(200 * MIB)
    assert patient.attempt("allocate", 300 * MIB) == [OUT_OF_MEMORY]
    # A holder in another network namespace notices a request late, and later still on a busy machine.
    waiting = container(env=[{"name": "HBMSHIM_WAIT", "value": "40s"}])
    urgent = start(pod(waiting, limit="900Mi", priority="5"), "urgent").puppet()
    urgent.run("allocate", 750 * MIB)

    def page_with_swap():
        page = fetch("http://127.0.0.2:9410/metrics")
        return re.search(r'_swapped_bytes{.*user="1000"} [1-9]', page) and page

    page = exporter.wait_until("it shows the swap", page_with_swap)
    limits = re.findall(r'hbmshim_group_limit_bytes{group="(\w+)/job-@.*} (\d+)', page)
    assert limits == [("listed", str(512 * MIB)), ("urgent", str(900 * MIB))]
    assert re.search(r"hbmshim_card_used_bytes{.*} [1-9]", page)
    assert set(re.findall(r'command="(.*?)"', page)) == {""}
    assert re.search(r'command="[^"]', daemon.run("tools", "hbmshim", "metrics").stdout)
    with pytest.raises(OSError, match="refused"):
        fetch("http://127.0.0.1:9410/metrics")

    urgent.end()
    assert patient.run("has_stamp", block, 200 * MIB, 1)
    daemon.run("tools", "hbmshim", "suspend", group_of(patient_pod))
    assert patient.run("held") < 200 * MIB


def test_a_pod_is_refused_while_the_mutating_policy_is_not_in_force(cluster):
    path = f"{ADMISSION}/{cluster.policy_version}/mutatingadmissionpolicybindings/hbmshim"
    cluster.call("PATCH", path, {"spec": {"policyName": "another"}})
    try:
        assert "would run without its limit" in wait_until(
            "it shows", lambda: refusal(cluster, pod(limit="1G"))
        )
        assert refusal(cluster, pod()) == ""
    finally:
        cluster.call("PATCH", path, {"spec": {"policyName": "hbmshim"}})
        wait_until("it is in force again", lambda: not refusal(cluster, pod(limit="1G")))
