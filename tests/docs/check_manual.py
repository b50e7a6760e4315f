#!/usr/bin/env python3
"""Checks that the manual stays short, and that its relative links lead somewhere."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_WORDS = 18_000
UNCOUNTED = {"protocol.md", "changelog.md", "Doxyfile.in", "meson.build"}


def without_blocks(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


def anchors_of(page: Path) -> set[str]:
    """The names that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)", without_blocks(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page: Path) -> list[str]:
    prose = re.sub(r"^ {4}.*|`[^`]*`", "", without_blocks(page), flags=re.M)
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if not re.match(r"\w+:", link)]


def resolves(link: str, page: Path) -> bool:
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.is_file() and anchor in anchors_of(target) if anchor else target.exists()


def main() -> int:
    files = [ROOT / "README", *sorted(path for path in (ROOT / "doc").iterdir() if path.is_file())]
    words = {path: len(path.read_text(encoding="utf-8").split()) for path in files if path.name not in UNCOUNTED}
    for path, count in words.items():
        print(f"{count:6} {path.relative_to(ROOT)}")
    total = sum(words.values())
    print(f"{total:6} words of at most {MOST_WORDS}")

    pages = [path for path in files if path.suffix in ("", ".md")]
    broken = [(page, link) for page in pages for link in links_of(page) if not resolves(link, page)]
    for page, link in broken:
        print(f"{page.relative_to(ROOT)}: this link leads nowhere: {link}")
    return 1 if broken or total > MOST_WORDS else 0


if __name__ == "__main__":
    sys.exit(main())
