"""What the released docs show."""

import re

_EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.M | re.S)


def pages(folder):
    return {path.stem: path.read_text("utf-8") for path in [folder / "README.md", *folder.glob("docs/*.md")]}


def examples(folder):
    """Each Python example's text, under a name such as fuse-2 for the second on that page."""
    return {
        f"{page}-{number}": code
        for page, text in pages(folder).items()
        for number, code in enumerate(_EXAMPLE.findall(text), 1)
    }
