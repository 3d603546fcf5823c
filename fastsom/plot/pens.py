"""Two ways to measure and write many short names. Sizes are in typographic points."""

import copy
import re
from functools import cache, partial
from typing import Any

import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PathCollection
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from fastsom.plot.palette import INK

Size = tuple[float, float]

_HALO_WIDTH, _HALO_COLOR = 1.8, (1, 1, 1, 0.8)
_OUTLINE_STYLE = {"color", "alpha", "fontfamily", "fontsize", "fontstyle", "fontweight"}
_SEPARATE_LETTERS = re.compile("[ -\u02ff\u0370-\u0482]*")  # Latin, Greek and Cyrillic
_MIDDLE = 0.26  # of a line, above its base, in font sizes


def choose_pen(defaults: dict[str, Any], style: dict[str, Any]) -> tuple[type["TextPen"], Text]:
    """Return the quickest kind of pen that can write in a user's `style`, and its sample text."""
    style = normalize_kwargs(style, Text)
    halo = [withStroke(linewidth=_HALO_WIDTH, foreground=_HALO_COLOR)]
    sample = Text(size=7, color=INK, path_effects=halo, ha="center", va="center")
    sample.set(**defaults | style)
    return OutlinePen if style.keys() <= _OUTLINE_STYLE else TextPen, sample


class TextPen:
    """Writes each name as a copy of a `sample`, which takes any style and about a millisecond."""

    def __init__(self, sample: Text, renderer: Any) -> None:
        self._sample, self._renderer, self.size = sample, renderer, cache(self._measure)
        self._width, self._height = cache(lambda letter: self.size(letter)[0]), self.size("x")[1]

    def guess(self, name: str) -> Size:
        """Return about the size of `name`, or less, far sooner than `size`."""
        is_simple = _SEPARATE_LETTERS.fullmatch(name)
        return sum(map(self._width, name)) if is_simple else self._height, self._height

    def write(self, names: list[str], centres: np.ndarray) -> list[Any]:
        """Return artists that show the names at `centres`, which are in data units."""
        texts = [copy.copy(self._sample) for _ in names]
        for text, name, centre in zip(texts, names, centres, strict=True):
            text.set_text(name)
            text.set_position(centre)
        return texts

    def _measure(self, name: str) -> Size:
        self._sample.set_text(name)
        pixels = self._sample.get_window_extent(self._renderer).size
        return tuple((pixels / self._renderer.points_to_pixels(1.0)).tolist())


class OutlinePen(TextPen):
    """Joins the outlines of single letters, each of which is laid out only once.

    A halo makes Matplotlib draw outlines anyway. Scripts whose letters join are laid out by name.
    """

    def __init__(self, sample: Text, renderer: Any) -> None:
        self._font = sample.get_fontproperties()
        self._outline, self._room = cache(self._lay_out), cache(self._measure_piece)
        super().__init__(sample, renderer)

    def write(self, names: list[str], centres: np.ndarray) -> list[Any]:
        """See `TextPen.write`."""
        sample, paths = self._sample, list(map(self._path, names))
        figure: Any = sample.figure
        place: dict[str, Any] = {"offsets": centres, "offset_transform": sample.get_transform()}
        place |= {"transform": Affine2D().scale(1 / 72) + figure.dpi_scale_trans}
        place |= {"figure": figure, "snap": False}
        halo: dict[str, Any] = {"fc": "none", "ec": _HALO_COLOR, "lw": _HALO_WIDTH}
        fill: dict[str, Any] = {"fc": sample.get_color(), "alpha": sample.get_alpha(), "lw": 0}
        return [PathCollection(paths, joinstyle="round", **place | look) for look in (halo, fill)]

    def _measure(self, name: str) -> Size:
        widths, heights = zip(*map(self._room, _pieces(name)), strict=True)
        return sum(widths), max(heights)

    def _path(self, name: str) -> Path:
        """Return the outline of `name` about its middle."""
        pieces = _pieces(name)
        vertices, codes = zip(*map(self._outline, pieces), strict=True)
        lefts = np.cumsum([0, *(self._room(piece)[0] for piece in pieces)])
        joined = np.concatenate(vertices) - (lefts[-1] / 2, _MIDDLE * self._font.get_size())
        joined[:, 0] += np.repeat(lefts[:-1], list(map(len, codes)))
        return Path(joined, np.concatenate(codes))

    def _lay_out(self, piece: str) -> tuple[np.ndarray, np.ndarray]:
        vertices, codes = text_to_path.get_text_path(self._font, piece)
        scale = self._font.get_size() / text_to_path.FONT_SCALE
        return scale * np.array(vertices), np.array(codes, Path.code_type)

    def _measure_piece(self, piece: str) -> Size:
        """Matplotlib measures only ink, so the piece goes between two bars."""
        measure = partial(text_to_path.get_text_width_height_descent, prop=self._font, ismath=False)
        width, height, _ = measure(f"|{piece}|")
        return width - measure("||")[0], height


def _pieces(name: str) -> list[str]:
    return list(name) if _SEPARATE_LETTERS.fullmatch(name) else [name]
