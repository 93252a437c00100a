"""Checks that the C reference covers the header, and that its declarations match it."""

import re
from pathlib import Path

from pages import find_samples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "docs/c.md", *sorted(ROOT.glob("docs/c/*.md"))]
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/bobbin.h").read_text(), flags=re.DOTALL)


def parse_declarations(source):
    """Returns the declarations in `source`, with whitespace and `struct` normalized."""
    source = re.sub(r"^#.*|\bstruct ", "", source, flags=re.MULTILINE)
    return {
        " ".join(text.split()).replace("( ", "(") for text in re.findall(r"[^;{}]+(?=;)", source)
    }


def parse_documented_declarations():
    blocks = [block.code for page in PAGES for block in find_samples(page) if block.language == "h"]
    return parse_declarations("".join(blocks))


def test_documented_declarations_match_header():
    assert parse_documented_declarations() - parse_declarations(HEADER) == set()


def test_every_function_signature_is_documented():
    pattern = re.compile(r"[\w *]+\bbobbin_\w+\(")
    functions = {text for text in parse_declarations(HEADER) if pattern.match(text)}
    assert "void bobbin_pool_free(bobbin_pool *pool)" in functions
    assert functions - parse_documented_declarations() == set()


def test_every_constant_is_documented():
    pattern = re.compile(r"\bBOBBIN_\w+")
    documented = set(pattern.findall("".join(page.read_text() for page in PAGES)))
    assert set(pattern.findall(HEADER)) - documented == {"BOBBIN_H"}
