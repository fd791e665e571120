"""Matches names as people type them, and suggests the one that they meant."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(4096)
def fold(name: str) -> str:
    """What is left of a name without its case, spacing, underscores and hyphens."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\u200b\ufeff]+|(?<=\w)-(?=\w)", "", plain)


def words(name: str) -> list[str]:
    """The words and numbers in a name such as `FlowRateLPM` or `hgvs_2_axle`, in lower case."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+|\d+", parted.casefold())


def quoted(text: str) -> str:
    """Users' text for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    import difflib

    folded = {fold(option): option for option in known}
    typed = fold(name)[:100]
    close = difflib.get_close_matches(typed, folded, n=1) or [key for key in folded if typed and key.startswith(typed)]
    if close:
        return f"did you mean {quoted(folded[close[0]])}?"
    return "use one of " + ", ".join(map(quoted, list(folded.values())[:20])) + (", ..." if len(folded) > 20 else "")


def listed(text: str) -> list[str]:
    """The names in an option such as `light, heavy`."""
    return [part.strip() for part in text.split(",") if part.strip()]
