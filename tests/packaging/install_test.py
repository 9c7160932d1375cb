"""Each way to install, followed by what a user does next, on a machine that has no checkout."""

import filecmp
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from common import BUILD, HERE, SOURCE, PackagingCase, main, run
from contents_test import newest_glibc
from machine import Machine

FROM_THE_POOL = "4 MiB from the pool\n"
# Root, to itself and in what it packs, then seems to be another user.
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
INSTALLED = [
    "bin/hbmshim",
    "include/hbmshim.h",
    "lib/cmake/hbmshim/hbmshimConfig.cmake",
    "lib/libhbmshim.so",
    "lib/pkgconfig/hbmshim.pc",
    "share/bash-completion/completions/hbmshim",
    "share/doc/hbmshim/copyright",
    "share/doc/hbmshim/docs/install.md",
    "share/man/man1/hbmshim.1.gz",
]


class InstallCase(PackagingCase):
    def setUp(self):
        super().setUp()
        try:
            self.machine = Machine(self.folder, self.environment)
        except OSError as error:
            self.cannot_test(str(error))
        self.addCleanup(self.machine.close)
        self.app = self.folder / "app"
        shutil.copytree(HERE / "consumer", self.folder / "consumer")
        # An installation that the real machine has would pass for the one under test.
        for prefix in ("/usr", "/usr/local"):
            self.machine.run("rm", "-f", *(f"{prefix}/{name}" for name in INSTALLED))

    def pack(self, generator, pattern):
        packages = self.folder / "packages"
        cpack = ["cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", packages]
        can_pose = subprocess.run([*AS_A_USER, "test", "-w", BUILD], check=False).returncode == 0
        run(*(AS_A_USER if can_pose else []), *cpack, umask=0o077)
        (package,) = packages.glob(pattern)
        return package

    def hide_checkout(self):
        self.machine.hide(BUILD)
        self.machine.hide(SOURCE)

    def check_installation(self, prefix, command, **variables):
        """Leaves an app that was built with pkg-config."""
        self.machine.run("ls", *(f"{prefix}/{name}" for name in INSTALLED))
        compile_app = 'eval cc -o "$1" "$2" "$(pkg-config --cflags --libs hbmshim)"'
        self.machine.run("sh", "-c", compile_app, "-", self.app, self.folder / "consumer/app.c", **variables)
        self.assertEqual(self.machine.run(self.app), "from the driver\n")

        traces = self.folder / "traces"
        self.assertEqual(self.machine.run(command, "run", "--trace", traces, "--", self.app), FROM_THE_POOL)
        self.assertIn(" main", self.machine.run(command, "report", traces))

        preload = self.machine.run("pkg-config", "--variable=preload", "hbmshim", **variables).strip()
        self.assertEqual(os.path.normpath(preload.replace("\\", "")), f"{prefix}/lib/libhbmshim.so")

    def check_bare_name(self, **variables):
        self.assertEqual(self.machine.run(self.app, LD_PRELOAD="libhbmshim.so", **variables), FROM_THE_POOL)


class Deb(InstallCase):
    def test_installs_works_and_is_removed(self):
        if not shutil.which("dpkg"):
            self.cannot_test("there is no dpkg")
        package = self.pack("DEB", "*.deb")
        self.assertEqual(run("dpkg-deb", "--field", package, "Depends"), f"libc6 (>= {newest_glibc()})\n")
        for line in run("dpkg-deb", "--contents", package).splitlines():
            self.assertRegex(line, r"^.rw.r-.r-. root/root .* \./usr/")

        self.hide_checkout()
        # The triggers of other packages, such as the index of man pages, would take seconds.
        self.machine.run("dpkg", "--no-triggers", "--install", package)
        self.check_installation("/usr", "hbmshim")
        self.check_bare_name()

        self.machine.run("sh", "-c", "echo /usr/lib/libhbmshim.so >/etc/ld.so.preload")
        self.assertEqual(self.machine.run(self.app), FROM_THE_POOL)
        warning = self.machine.run("/var/lib/dpkg/info/hbmshim.prerm", "remove")
        self.assertIn("/etc/ld.so.preload names libhbmshim.so", warning)
        self.machine.run("rm", "/etc/ld.so.preload")

        self.assertNotIn("ld.so.preload", self.machine.run("dpkg", "--no-triggers", "--remove", "hbmshim"))
        self.assertIn("cannot be preloaded", self.machine.run(self.app, LD_PRELOAD="libhbmshim.so"))


class Rpm(InstallCase):
    def test_installs_works_and_is_removed(self):
        package = self.pack("RPM", "*.rpm")
        query = ("rpm", "--query", "--package", package)
        needs = [line for line in run(*query, "--requires").splitlines() if not line.startswith("rpmlib(")]
        self.assertEqual(set(needs), {"/bin/sh", f"glibc >= {newest_glibc()}"})
        self.assertNotIn(".so", run(*query, "--provides"))
        for line in run(*query, "--list", "--verbose").splitlines():
            self.assertRegex(line, r"^.rw.r-.r-. .* root +root .* /usr/.*hbmshim")

        self.hide_checkout()
        # Debian's glibc is not in the database.
        rpm = ("rpm", "--dbpath", self.folder / "database", "--force-debian", "--nodeps")
        self.machine.run(*rpm, "--install", package)
        self.check_installation("/usr", "hbmshim")
        self.check_bare_name()
        self.machine.run(*rpm, "--erase", "hbmshim")
        self.assertIn("cannot be preloaded", self.machine.run(self.app, LD_PRELOAD="libhbmshim.so"))


class Tarball(InstallCase):
    def test_works_wherever_it_is_moved(self):
        package = self.pack("TGZ", "*.tar.gz")
        with tarfile.open(package) as archive:
            for member in archive:
                self.assertTrue(member.name.startswith(package.name.removesuffix(".tar.gz")), member.name)
                self.assertEqual(member.mode & 0o66, 0o44, member.name)
                self.assertEqual((member.uid, member.gid, member.uname), (0, 0, "root"), member.name)
        prefix = self.folder / "my tools"
        prefix.mkdir()
        run("tar", "--extract", "--strip-components=1", "--file", package, "--directory", prefix)

        self.hide_checkout()
        self.check_installation(prefix, prefix / "bin/hbmshim", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
        self.check_bare_name(LD_LIBRARY_PATH=f"{prefix}/lib:{self.folder}/sim")
        checkup = json.loads(self.machine.run(prefix / "bin/hbmshim", "doctor", "--json"))
        self.assertIn(f"{prefix}/lib/libhbmshim.so", json.dumps(checkup))

        built = self.folder / "built"
        self.machine.run(
            "cmake", "-S", self.folder / "consumer", "-B", built, f"-DCMAKE_PREFIX_PATH={prefix}"
        )
        self.machine.run("cmake", "--build", built)
        library, command = (built / "found").read_text().splitlines()
        self.assertEqual(library, f"{prefix}/lib/libhbmshim.so")
        self.assertEqual(self.machine.run(command, "run", "--", built / "app"), FROM_THE_POOL)


class Clone(InstallCase):
    """The clone takes the checkout's place, and has the finished build for a cache. So it compiles only what
    differs, which is nothing, and fails if git lacks a file that the build reads."""

    def clone(self):
        if not (SOURCE / ".git").exists():
            self.cannot_test("the sources are not in git")
        clone = self.folder / "clone"
        run("git", "clone", "--quiet", "--depth=1", SOURCE.as_uri(), clone)
        changes = self.folder / "changes"
        run("git", "-C", SOURCE, "diff", "--binary", "--no-ext-diff", f"--output={changes}", "HEAD")
        if changes.stat().st_size > 0:
            run("git", "-C", clone, "apply", changes)
        for folder, _, names in os.walk(clone):
            for path in (Path(folder, name) for name in names):
                original = SOURCE / path.relative_to(clone)
                if original.is_file() and filecmp.cmp(original, path, shallow=False):
                    os.utime(path, ns=(original.stat().st_atime_ns, original.stat().st_mtime_ns))
        return clone

    def enter_clone(self):
        clone = self.clone()
        if (SOURCE / ".deps").exists():
            self.machine.overlay((SOURCE / ".deps").resolve(), clone / ".deps")
        inside = BUILD.is_relative_to(SOURCE)
        self.machine.overlay(BUILD, clone / BUILD.relative_to(SOURCE) if inside else BUILD)
        self.machine.mount("--rbind", clone, SOURCE)
        return clone

    def test_pip_install(self):
        clone = self.enter_clone()
        prefix = self.folder / "environment"
        python = prefix / "bin/python"
        self.machine.run("python3", "-m", "venv", "--without-pip", prefix)
        pip = (SOURCE / ".deps/venv/bin/python", "-m", "pip", "--disable-pip-version-check")
        # The Python that has Hatchling builds it, so that no index is needed.
        self.machine.run(
            *pip, "wheel", "--no-index", "--no-build-isolation", "--wheel-dir", self.folder, SOURCE
        )
        self.machine.run(*pip, "--python", python, "install", "--no-index", *self.folder.glob("*.whl"))

        self.hide_checkout()
        self.machine.hide(clone)
        self.check_installation(prefix, prefix / "bin/hbmshim", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
        self.machine.run(python, "-c", "import hbmshim")

    def test_dev_install(self):
        clone = self.enter_clone()
        self.assertIn("Running ldconfig", self.machine.run(SOURCE / "dev", "install"))
        elsewhere = self.machine.run("cmake", "--install", BUILD, "--prefix", self.folder / "elsewhere")
        self.assertIn("The loader does not search", elsewhere)

        self.hide_checkout()
        self.machine.hide(clone)
        self.check_installation("/usr/local", "/usr/local/bin/hbmshim")
        self.check_bare_name()


if __name__ == "__main__":
    main()
