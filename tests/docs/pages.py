"""Finds the code samples and the broken links in a Markdown page."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

FENCED_BLOCK = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,})[ \t]*(?P<language>[\w+]*)[^`\n]*\n"
    r"(?P<code>.*?)(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)",
    re.MULTILINE | re.DOTALL,
)
INLINE_CODE = re.compile(r"(`+)(?:[^\n]|\n(?!\n))*?\1")
LINK = re.compile(
    r"""\]\(\s*([^)\s]+)                       # [text](target)
      | ^[ ]*\[[^^\]][^\]]*\]:[ ]*(\S+)        # [name]: target
      | \b(?:src|href)="([^"]+)"               # HTML
    """,
    re.MULTILINE | re.VERBOSE,
)
# Other names for a language are normalized, so that a sample that uses one is still tested.
LANGUAGE_ALIASES = {"c++": "cpp", "cxx": "cpp", "py": "python", "python3": "python", "rs": "rust"}


@dataclass(frozen=True)
class Sample:
    location: str
    language: str
    code: str


def find_samples(page: Path) -> list[Sample]:
    text = page.read_text()
    samples = []
    for block in FENCED_BLOCK.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        language = block["language"].lower()
        code = textwrap.dedent(block["code"])
        samples.append(
            Sample(f"{page.name}:{line}", LANGUAGE_ALIASES.get(language, language), code)
        )
    return samples


def _find_anchors(page: Path) -> set[str]:
    """Returns the anchors that GitHub generates for the headings of `page`."""
    anchors: set[str] = set()
    for heading in re.findall(r"^#+ +(.*\S)", FENCED_BLOCK.sub("", page.read_text()), re.MULTILINE):
        name = base = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        duplicate_count = 0
        while name in anchors:
            duplicate_count += 1
            name = f"{base}-{duplicate_count}"
        anchors.add(name)
    return anchors


def _is_link_valid(page: Path, link: str) -> bool:
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if not target.exists():
        return False
    return (
        not url.fragment or target.suffix != ".md" or unquote(url.fragment) in _find_anchors(target)
    )


def find_broken_links(page: Path) -> list[str]:
    prose = INLINE_CODE.sub("", FENCED_BLOCK.sub("", page.read_text()))
    links = ("".join(groups) for groups in LINK.findall(prose))
    return [link for link in links if not _is_link_valid(page, link)]
