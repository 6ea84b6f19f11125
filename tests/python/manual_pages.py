"""The manual's pages, taken apart: fenced blocks, links, anchors and backquoted names."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^( *)(```+|~~~+)([^\n]*)\n(.*?)^\1\2$", re.M | re.S)


@dataclass
class Block:
    place: str
    language: str
    file_name: str
    text: str

    def commands(self):
        return [line.strip() for line in self.text.replace("\\\n", " ").splitlines()]

    def quotes(self, path):
        def lines(text):
            return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"

        return lines(self.text) in lines(path.read_text(errors="replace"))


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(ROOT))
        text = path.read_text()
        self.is_generated = text.startswith("<!-- Generated")
        self.blocks = []
        for fence in FENCE.finditer(text):
            line = text.count("\n", 0, fence.start()) + 1
            place = f"{self.name}:{line}"
            language, _, file_name = fence[3].partition(" ")
            self.blocks.append(Block(place, language, file_name, textwrap.dedent(fence[4])))
        self.prose = FENCE.sub("", text)
        self.quoted = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]

    def links(self):
        """The path and the anchor of each link, but for those to other sites."""
        for target in re.findall(r"\]\((?!https?://)([^)]+)\)", self.prose):
            path, _, anchor = target.partition("#")
            yield (self.path.parent / path).resolve() if path else self.path, anchor

    def linked_sources(self):
        """The files that it links to, or that lie in a folder that it links to, but for pages."""
        paths = [file for path, _ in self.links() for file in [path, *path.glob("*")]]
        return [path for path in paths if path.is_file() and path.suffix != ".md"]

    def anchors(self):
        """As GitHub makes them."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.M)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


PAGES = [Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
