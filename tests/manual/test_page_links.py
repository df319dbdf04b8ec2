"""Every relative link in a Markdown file leads to a file, and to a heading if it names one."""

import re
import subprocess
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MARKDOWN = MarkdownIt("commonmark").enable("table")


@cache
def parse(page):
    return MARKDOWN.parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """Those that GitHub gives to the page's headings."""
    seen = Counter()
    for opening, heading in pairwise(parse(page.resolve())):
        if opening.type == "heading_open":
            words = "".join(part.content for part in heading.children if part.type in ("text", "code_inline"))
            anchor = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def broken_links(page):
    parts = [part for token in parse(page.resolve()) for part in token.children or []]
    for link in filter(None, (part.attrs.get("href") or part.attrs.get("src") for part in parts)):
        url = urlsplit(link)
        if url.scheme or url.netloc:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        names_heading = url.fragment and target.suffix == ".md"
        if not target.exists() or (names_heading and unquote(url.fragment) not in anchors(target)):
            yield link


def test_every_link_resolves():
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.md"]
    pages = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")[:-1]
    assert "README.md" in pages
    assert [f"{page}: {link}" for page in pages for link in broken_links(ROOT / page)] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Keys of `a.yaml`\n\n```sh\n# comment\n[code](gone.md)\n```\n\n"
        "[sound](#keys-of-ayaml) [file](gone.md) ![image](gone.png) [heading](page.md#comment)\n"
    )
    assert list(broken_links(page)) == ["gone.md", "gone.png", "page.md#comment"]
