"""The manual's links lead somewhere, its index is whole, and the pages that the sources name exist."""

import functools
import os
import re
import unittest
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

SOURCE = Path(__file__).resolve().parents[2]
DOCS = SOURCE / "docs"
INDEX = DOCS / "README.md"
PAGES = sorted(DOCS.rglob("*.md"))

FENCED = re.compile(r"^ *```.*?^ *```$", re.M | re.S)
CODE = re.compile(r"`[^`]*`")
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)")
HEADING = re.compile(r"^#+ +(.*)$", re.M)
# Not the end of a URL, which would be a page of another project.
NAMED_PAGE = re.compile(r"(?:https?://\S+)|\b(docs/[\w/-]+\.(?:md|png|svg)(?:#[\w-]+)?)")


def anchors_of(text):
    """As GitHub makes them: a heading that repeats gets a number."""
    seen = Counter()
    anchors = set()
    for heading in HEADING.findall(FENCED.sub("", text)):
        name = re.sub(r"[^\w -]", "", LINK.sub("", heading).strip().lower()).replace(" ", "-")
        anchors.add(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return anchors


def links_of(text):
    """Only the relative ones."""
    links = LINK.findall(CODE.sub("", FENCED.sub("", text)))
    return [link for link in links if not re.match(r"[a-z]+:", link)]


@functools.cache
def read(file):
    return file.read_text(encoding="utf-8", errors="replace")


def target_of(link, page):
    path = unquote(link.partition("#")[0])
    return (page.parent / path).resolve() if path else page


def resolves(link, page):
    target = target_of(link, page)
    anchor = link.partition("#")[2]
    if not target.exists() or not target.is_relative_to(SOURCE):
        return False
    return not anchor or (target.suffix == ".md" and anchor in anchors_of(read(target)))


def source_files():
    """Without asking git, as a copy of the sources may not be a repository."""
    for folder, folders, files in os.walk(SOURCE):
        if "CMakeCache.txt" in files or "pyvenv.cfg" in files:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name == ".ci" or not name.startswith((".", "__pycache__"))]
        yield from (file for name in files if (file := Path(folder, name)).is_file())


class Manual(unittest.TestCase):
    maxDiff = None

    def test_every_link_resolves(self):
        broken = [
            f"{page.relative_to(SOURCE)}: {link}"
            for page in [SOURCE / "README.md", *PAGES]
            for link in links_of(read(page))
            if not resolves(link, page)
        ]
        self.assertEqual(broken, [])

    def test_the_index_lists_every_page(self):
        listed = {INDEX, *(target_of(link, INDEX) for link in links_of(read(INDEX)))}
        self.assertEqual([str(page.relative_to(SOURCE)) for page in PAGES if page not in listed], [])

    def test_every_page_that_a_source_names_exists(self):
        named = [(file, name) for file in source_files() for name in NAMED_PAGE.findall(read(file)) if name]
        self.assertIn((SOURCE / "shim/config/table.h", "docs/reference/settings.md"), named)
        missing = [
            f"{file.relative_to(SOURCE)}: {name}"
            for file, name in named
            if not resolves(name, SOURCE / "README.md")
        ]
        self.assertEqual(missing, [])


class Checker(unittest.TestCase):
    """A checker that finds no links would pass any manual."""

    def test_anchors(self):
        text = "# The `a_b` call's [cost](x.md), v1\n```sh\n# no heading\n```\n## Cost\n### Cost\n"
        self.assertEqual(anchors_of(text), {"the-a_b-calls-cost-v1", "cost", "cost-1"})

    def test_links(self):
        text = "[`a`](a.md#b) ![c\nd](c.png) [e](https://e.example) `f[0](g)`\n```\n[h](h.md)\n```\n"
        self.assertEqual(links_of(text), ["a.md#b", "c.png"])

    def test_a_missing_page_or_anchor_does_not_resolve(self):
        self.assertTrue(resolves("#reference", INDEX))
        for link in ["#missing", "missing.md", "pool.md#missing", "reference#missing", "../.."]:
            self.assertFalse(resolves(link, INDEX), link)


if __name__ == "__main__":
    unittest.main()
