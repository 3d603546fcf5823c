"""Users' text in Matplotlib: never markup, and in a font that has its characters."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font


def plain(texts: Iterable[str]) -> dict[str, Any]:
    """Return the text properties that show all of `texts` as they are."""
    families = list(mpl.rcParams["font.family"])
    missing = {ord(letter) for letter in set("".join(texts)) if letter.isprintable()}
    missing -= _letters(findfont(FontProperties()))
    # Matplotlib takes a missing character from the next family, but does not look for one itself.
    installed = {font.name for font in fontManager.ttflist if "Last Resort" not in font.name}
    for family in sorted(installed, key=lambda name: ("Sans" not in name, len(name), name)):
        if not missing:
            break
        font = next(font for font in fontManager.ttflist if font.name == family)
        if found := missing & _letters(font.fname):
            families.append(family)
            missing -= found
    return {"parse_math": False, "usetex": False, "fontfamily": families}


@cache
def _letters(font_path: str) -> frozenset[int]:
    return frozenset(get_font(font_path).get_charmap())
