"""The manual's pages, and the commands on them."""

import re

from tests.support.paths import ROOT

DOCS = ROOT / "docs"
README = ROOT / "README.md"
REFERENCE = sorted(DOCS.glob("reference/*.md"))
PAGES = [README, *sorted(DOCS.rglob("*.md"))]


def commands_on(page):
    """Each line of an `sh` block, and each one after the prompt in a `console` block, without comments."""
    text = page.read_text().replace("\\\n", "")
    commands = []
    for language, block in re.findall(r"^```(sh|console)\n(.*?)^```", text, re.M | re.S):
        lines = block.splitlines() if language == "sh" else re.findall(r"^\$ (.*)", block, re.M)
        commands += [re.sub(r" +#.*", "", line) for line in lines]
    return commands
