"""What the library and the command need of a system, and whose work is in them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from common import BUILD, COMMAND, LIBRARY, SOURCE, PackagingCase, main, run

IS_RELEASE = (
    re.search(r"^HBMSHIM_SYSROOT:PATH=.", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE) is not None
)


def needed_versions(binary):
    return set(re.findall(r"Name: (\S+) +Flags", run("readelf", "--version-info", "--wide", binary)))


def newest_glibc(binaries=(LIBRARY, COMMAND)):
    names = set().union(*map(needed_versions, binaries))
    versions = [name.removeprefix("GLIBC_") for name in names if re.fullmatch(r"GLIBC_[\d.]+", name)]
    return max(versions, key=lambda version: tuple(map(int, version.split("."))))


class Symbols(PackagingCase):
    def test_only_public_versions_of_glibc_are_needed(self):
        for binary in (LIBRARY, COMMAND):
            for name in needed_versions(binary):
                self.assertRegex(name, r"^GLIBC_(2\.|ABI_)", binary)
            needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", binary))
            self.assertIn("libc.so.6", needed)
            for name in needed:
                self.assertRegex(name, r"^(ld-linux|lib(c|m|dl|pthread|rt)\.so)", binary)

    def test_nothing_is_sought_in_the_build_folder(self):
        for binary in (LIBRARY, COMMAND):
            folders = re.findall(r"(?:RPATH|RUNPATH).*\[(.*)\]", run("readelf", "--dynamic", binary))
            self.assertEqual(folders, ["$ORIGIN/../lib/hbmshim"] * (IS_RELEASE and binary == COMMAND))

    def test_the_command_has_no_copy_of_a_variable_with_several_names(self):
        """cmake/Sysroot.cmake has the reason."""
        copies = re.findall(r"_COPY +\w+ +(\w+)", run("readelf", "--relocs", "--wide", COMMAND))
        self.assertLessEqual(set(copies), {"stdin", "stdout", "stderr", "__libc_single_threaded"})

    def test_the_oldest_glibc_is_the_one_in_the_manual(self):
        if not IS_RELEASE:
            self.skipTest("the manual speaks of the build that ./dev package makes")
        stated = re.search(r"\*\*glibc ([\d.]+) or newer\*\*", (SOURCE / "docs/install.md").read_text())[1]
        for binary in (LIBRARY, COMMAND):
            self.assertEqual(newest_glibc([binary]), stated, binary)
            self.assertNotIn("GLIBC_ABI_DT_RELR", needed_versions(binary))


class Notices(PackagingCase):
    text = property(lambda _: (BUILD / "packaging/third-party-notices.txt").read_text())

    def files_compiled_in(self):
        """The system's headers and archives, as the compiler and Ninja have recorded them."""
        inputs = run("ninja", "-C", BUILD, "-t", "inputs", "bin/hbmshim", "lib/libhbmshim.so").split()
        objects = [name for name in inputs if name.endswith(".o")]
        headers = run("ninja", "-C", BUILD, "-t", "deps", *objects).split()
        return {os.path.normpath(name) for name in headers + inputs if name.startswith("/usr/")}

    def test_each_package_that_is_compiled_in_has_its_notice(self):
        if not (BUILD / "build.ninja").exists() or not shutil.which("dpkg"):
            self.cannot_test("this needs Ninja and dpkg")
        # One file stands for its folder, except where many packages share that.
        samples = {
            name
            if Path(name).parent == Path("/usr/include") or name.endswith(".a")
            else Path(name).parent: name
            for name in sorted(self.files_compiled_in())
        }
        listing = subprocess.run(
            ["dpkg", "--search", *samples.values()], capture_output=True, text=True
        ).stdout
        packages = {line.split(":")[0] for line in listing.splitlines()}
        self.assertLessEqual({"libspdlog-dev", "libcli11-dev", "zlib1g-dev"}, packages)

        # The system's own interfaces; and declarations of what is loaded from it.
        declarations = re.compile(r"libc6-dev|linux-libc-dev|libdw-dev|libelf-dev|libclang.*|cuda-.*")
        for package in packages | {"libjs-chart.js"}:
            if not declarations.fullmatch(package):
                notice = Path("/usr/share/doc", package, "copyright").read_text()
                self.assertTrue(notice in self.text, f"packaging/Notices.cmake lacks {package}")

    def test_texts_that_no_package_has(self):
        for part in ("Jukka Kurkela", "U.S. Government End Users", "GNU GENERAL PUBLIC LICENSE", "elfutils"):
            self.assertTrue(part in self.text, part)


if __name__ == "__main__":
    main()
