"""What a kubelet makes of an admitted pod, done with podman: its volumes, variables, users and commands."""

import re
import shutil
import subprocess

from node_servers import Server

IMAGE = "localhost/hbmshim:test"
BASE = "localhost/base"
BASE_PROGRAMS = ("sh", "cp", "mv", "rm", "mkdir", "chmod", "sync", "sleep")


class VolumeMissingError(Exception):
    """A kubelet would leave the pod in ContainerCreating, and try again."""


def build_image(node, prefix):
    """From the shipped Containerfile, on a base of this machine's shell and C library."""
    programs = [shutil.which(name, path="/usr/bin:/bin") for name in BASE_PROGRAMS]
    # A release also names parts of glibc that newer programs do not, such as libdl.
    users = [*programs, prefix / "bin/hbmshim", prefix / "lib/libhbmshim.so"]
    listed = subprocess.run(["ldd", *users], capture_output=True, text=True, check=True).stdout
    # The simulator, which stands in for NVML, needs the C++ library.
    listed += node.run("sh", "-c", 'ldd "$LD_LIBRARY_PATH"/* | grep -v "$LD_LIBRARY_PATH"').stdout
    for file in {*programs, *re.findall(r"(/\S+) \(0x", listed)}:
        copy = node.write(f"/var/lib/base{file}", "")
        shutil.copy(file, copy)
    node.run(
        "sh", "-c", f"tar -C /var/lib/base -cf /var/lib/base.tar . && podman import /var/lib/base.tar {BASE}"
    )
    # As an administrator with a strict umask has unpacked it.
    unpacked = "/var/lib/unpacked"
    node.run("sh", "-c", f'umask 077 && cp -r "$0" {unpacked}', prefix)
    recipe = f"{unpacked}/share/hbmshim/kubernetes/Containerfile"
    node.run(
        "podman",
        "build",
        "--pull=never",
        "--layers=false",
        f"--build-arg=BASE={BASE}",
        "-f",
        recipe,
        "-t",
        IMAGE,
        unpacked,
    )


def by_name(items):
    return {item["name"]: item for item in items}


class Pod:
    def __init__(self, cluster, admitted, address="127.0.0.1"):
        self.cluster, self.node, self.address = cluster, cluster.node, address
        self.metadata, self.spec = admitted["metadata"], admitted["spec"]
        self.containers = by_name(self.spec.get("initContainers", []) + self.spec["containers"])
        self.volumes = {volume["name"]: self.set_up(volume) for volume in self.spec.get("volumes", [])}

    def set_up(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            claims = f"/api/v1/namespaces/{self.metadata['namespace']}/persistentvolumeclaims"
            name = self.cluster.call("GET", f"{claims}/{claim['claimName']}")["spec"]["volumeName"]
            volume = self.cluster.call("GET", f"/api/v1/persistentvolumes/{name}")["spec"]
        if host := volume.get("hostPath"):
            path = self.node.path(host["path"])
            if host["type"] == "DirectoryOrCreate":
                path.mkdir(0o755, parents=True, exist_ok=True)
            if not (path.is_file() if host["type"] == "File" else path.is_dir()):
                raise VolumeMissingError(host["path"])
            return host["path"]
        folder = f"/var/lib/kubelet/{self.metadata['uid']}/{volume['name']}"
        self.node.path(folder).mkdir(parents=True, exist_ok=True)
        self.node.path(folder).chmod(0o777)
        return folder

    def variables(self, container):
        fields = {"metadata.uid": self.metadata["uid"], "status.podIP": self.address}
        variables = {}
        for variable in container.get("env", []):
            if source := variable.get("valueFrom"):
                variables[variable["name"]] = fields[source["fieldRef"]["fieldPath"]]
            else:
                variables[variable["name"]] = expand(variable.get("value", ""), variables)
        return variables

    def podman_run(self, name, command=None):
        """A container of hbmshim's image gets its command. Any other has the machine's programs."""
        container = self.containers[name]
        security = self.spec.get("securityContext", {}) | container.get("securityContext", {})
        mounts = [
            f"{self.volumes[mount['name']]}/{mount.get('subPath', '')}".rstrip("/")
            + f":{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"
            for mount in container.get("volumeMounts", [])
        ]
        options = [f"--cap-drop={one}" for one in security.get("capabilities", {}).get("drop", [])]
        if security.get("readOnlyRootFilesystem"):
            options += ["--read-only", "--read-only-tmpfs=false"]
        if security.get("allowPrivilegeEscalation") is False:
            options.append("--security-opt=no-new-privileges")
        if self.spec.get("hostPID"):
            options.append("--pid=host")
        # The node's network stands in for the pod's, so that the test can reach it.
        if container.get("ports"):
            options.append("--network=host")
        variables = self.variables(container)
        line = self.node.podman_run(mounts, variables, security.get("runAsUser"), options)
        if container["image"] != IMAGE:
            return [*line, *(command or [])]
        first, *rest = command or [expand(word, variables) for word in container["command"]]
        line = [word for word in line[: line.index("--rootfs")] if not word.startswith("--volume=/usr:")]
        return [*line, "--pull=never", f"--entrypoint={first}", IMAGE, *rest]

    def run(self, name, *command, status=0):
        return self.node.run(*self.podman_run(name, command), status=status)

    def serve(self, name):
        return Server(self.node, self.podman_run(name))

    def puppet(self, name="main"):
        return self.node.launch(self.podman_run(name))


def expand(text, variables):
    """Kubernetes' $(NAME), which stays if there is no such variable yet, and its $$."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda at: variables.get(at[1], at[0]) if at[1] else "$", text)
