"""The manual's links lead somewhere, and the paths that it names exist."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])
FOLDERS = ("adapters", "alerts", "benchmarks", "cli", "core", "dashboard", "docs", "examples", "src", "tests", ".ci")
PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w./*-]*")


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def spans(page):
    return [span for block in blocks(page) for span in block.children or ()]


def anchors(page):
    """As GitHub makes them from headings."""
    found = blocks(page)
    titles = [found[index + 1].content for index, block in enumerate(found) if block.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """The file and the anchor of each relative link and image."""
    targets = [urlsplit(target) for span in spans(page) if (target := span.attrs.get("href") or span.attrs.get("src"))]
    return [((page.parent / to.path).resolve() if to.path else page, to.fragment) for to in targets if not to.scheme]


def broken_links(page):
    return [(file, anchor) for file, anchor in links(page) if not file.exists() or anchor not in {"", *headings(file)}]


def headings(file):
    return anchors(file) if file.suffix == ".md" else ()


def missing_paths(page):
    named = [path for span in spans(page) if span.type == "code_inline" for path in PATH.findall(span.content)]
    return [path for path in named if not any(ROOT.glob(path.rstrip("/")))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_resolve(page):
    assert (broken_links(page), missing_paths(page)) == ([], [])


def test_the_readme_links_to_every_page():
    assert set(ROOT.glob("docs/**/*.md")) - {file for file, _ in links(ROOT / "README.md")} == set()


def test_a_broken_link_or_path_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b.c`\n\n[1](#a-bc) [2](#gone) [3](gone.md) `tests/docs/` `core/gone.py`")
    assert broken_links(page) == [(page, "gone"), (tmp_path.resolve() / "gone.md", "")]
    assert missing_paths(page) == ["core/gone.py"]
