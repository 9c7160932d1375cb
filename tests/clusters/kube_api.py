"""A real kube-apiserver with its etcd, and Helm. The caller is in the node's network."""

import json
import secrets
import ssl
import urllib.error
import urllib.request

import pytest
from node_servers import Server, fetch, program

ADDRESS = "https://127.0.0.1:6443"
FOLDER = "/var/lib/kubernetes"
# The API server signs this itself, for 127.0.0.1.
CERTIFICATE = f"{FOLDER}/apiserver.crt"
KEY = f"{FOLDER}/apiserver.key"


class RefusedError(Exception):
    pass


class Cluster:
    def __init__(self, node):
        etcd, server, self.helm_program = map(program, ("etcd", "kube-apiserver", "helm"))
        self.node = node
        self.token = secrets.token_hex()
        minor = int(node.run(server, "--version").stdout.split(".")[1])
        if minor < 34:
            pytest.skip(f"{server} is 1.{minor}, and the policy needs 1.34")
        self.policy_version = "v1" if minor >= 36 else "v1beta1"

        node.write(f"{FOLDER}/tokens", f"{self.token},admin,1,system:masters\n")
        signing_key = f"{FOLDER}/accounts.key"
        node.run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", signing_key)
        Server(node, [etcd, "--data-dir=/var/lib/etcd", "--listen-peer-urls=http://127.0.0.1:2380"])
        options = {
            "etcd-servers": "http://127.0.0.1:2379",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.0.0.0/24",
            "cert-dir": FOLDER,
            "token-auth-file": f"{FOLDER}/tokens",
            "service-account-issuer": ADDRESS,
            "service-account-key-file": signing_key,
            "service-account-signing-key-file": signing_key,
            "feature-gates": "MutatingAdmissionPolicy=true",
            "runtime-config": f"admissionregistration.k8s.io/{self.policy_version}=true",
        }
        self.server = Server(node, [server, *(f"--{name}={value}" for name, value in options.items())])

    def wait_until_ready(self):
        def is_ready():
            self.trust = ssl.create_default_context(cafile=self.node.path(CERTIFICATE))
            return self.send("GET", "/readyz") == "ok"

        self.server.wait_until("the API server is ready", is_ready)
        config = {
            "clusters": [
                {"name": "test", "cluster": {"server": ADDRESS, "certificate-authority": CERTIFICATE}}
            ],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.node.write(f"{FOLDER}/config", json.dumps(config)).chmod(0o600)

    def send(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        return fetch(urllib.request.Request(ADDRESS + path, data, headers, method=method), self.trust)

    def call(self, method, path, body=None):
        try:
            return json.loads(self.send(method, path, body))
        except urllib.error.HTTPError as error:
            if error.code >= 500:
                raise
            raise RefusedError(json.load(error)["message"]) from None

    def add_namespace(self, name, labels):
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        # A controller would make it, and there is none.
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})

    def add_pod(self, pod, namespace="team", dry_run=False):
        return self.call("POST", f"/api/v1/namespaces/{namespace}/pods{'?dryRun=All' * dry_run}", pod)

    def helm(self, *words, status=0):
        return self.node.run(self.helm_program, *words, status=status, KUBECONFIG=f"{FOLDER}/config")
