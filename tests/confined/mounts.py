"""Runs a test in a user and mount namespace of its own, where it can have other mounts than the machine's."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

UNSHARE = ["unshare", "--map-root-user", "--mount", "--propagation=private"]
OUTER_NAMESPACE = "CONFINED_OUTER_NAMESPACE"


def namespace():
    return str(Path("/proc/self/ns/mnt").readlink())


def is_inside():
    return os.environ.get(OUTER_NAMESPACE, namespace()) != namespace()


def in_namespace(test, unshare=UNSHARE):
    @functools.wraps(test)
    def run(self):
        if is_inside():
            return test(self)
        if (
            subprocess.run([*unshare, "mount", "-t", "tmpfs", "probe", "/dev/shm"], check=False).returncode
            != 0
        ):
            # In CI that is a failure, so that no check is lost unseen.
            (self.fail if os.environ.get("CI") else self.skipTest)("mount namespaces are not allowed")
        name = f"{type(self).__name__}.{test.__name__}"
        environment = os.environ | {OUTER_NAMESPACE: namespace(), "TMPDIR": str(self.folder)}
        line = [*unshare, sys.executable, "-B", sys.argv[0], name]
        result = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
        return self.assertEqual(result.returncode, 0, result.stderr)

    return run


def mount(*words):
    assert is_inside()
    subprocess.run(["mount", "--no-mtab", *words], check=True)


def new_shared_memory(size):
    mount("-t", "tmpfs", "-o", f"size={size}", "shm", "/dev/shm")


def own_fallback_folder():
    """Where the library turns if /dev/shm will not do. An empty one is put over the machine's."""
    folder = Path("/tmp/hbmshim-0")
    scratch = Path(tempfile.gettempdir())
    # The build and the scratch folder may lie in /tmp too, and must stay in sight.
    stand_in = scratch / "tmp"
    stand_in.mkdir()
    needed = (scratch, Path(os.environ["BUILD_DIR"]), Path(__file__).parents[1], Path(sys.prefix))
    for path in (path.resolve() for path in needed):
        if path.is_relative_to("/tmp"):
            place = stand_in / path.relative_to("/tmp")
            place.mkdir(parents=True, exist_ok=True)
            mount("--bind", path, place)
    mount("--rbind", stand_in, "/tmp")
    return folder


def make_read_only(*paths):
    """With `bind`, only this namespace's view of each changes, and not the file system."""
    for path in paths:
        if not os.path.ismount(path):
            mount("--rbind", path, path)
        mount("-o", "remount,bind,ro", path)
        assert os.statvfs(path).f_flag & os.ST_RDONLY


def make_machine_read_only():
    """All but the scratch folder and /dev/shm."""
    scratch = tempfile.gettempdir()
    mount("--bind", scratch, scratch)
    make_read_only("/", *(path for path in (Path.home(), "/tmp", "/var/tmp") if Path(path).is_dir()))
