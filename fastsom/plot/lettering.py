"""Names beside points, without overlap."""

import copy
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist, allow_rasterization
from matplotlib.cbook import normalize_kwargs
from matplotlib.patheffects import withStroke
from matplotlib.text import Text

from fastsom.plot.palette import INK
from fastsom.plot.text import plain

# Where a name may go, in its own half widths and heights: above, below, right and left.
_SIDES = ((0, 1), (0, -1), (1, 0), (-1, 0))
_MARGIN = (2.0, 0.75)  # in typographic points, which are also the unit of the bookkeeping


class Names(Artist):
    """As many names as there is room for, the earlier ones first.

    They are placed when drawn, so they stay apart after any change of layout, size or zoom.
    `texts` holds the ones that were drawn last.
    """

    zorder = 5

    def __init__(self, points: np.ndarray, names: np.ndarray, **style: Any) -> None:
        super().__init__()
        self.points, self.names = points, [" ".join(str(name).split()) for name in names]
        halo = [withStroke(linewidth=1.8, foreground="white", alpha=0.8)]
        self._pen = Text(size=7, color=INK, path_effects=halo, ha="center", va="center")
        self._pen.set(**plain(self.names) | normalize_kwargs(style, Text))
        self._view: tuple = ()
        self.texts: list[Text] = []
        self.set_in_layout(False)

    @allow_rasterization
    def draw(self, renderer: Any) -> None:
        """Draw the names, placing them anew if the view has changed."""
        if not self.get_visible():
            return
        axes: Any = self.axes
        view = axes.bbox.bounds, axes.viewLim.bounds, type(renderer)
        if view != self._view:
            self._view, self.texts = view, list(self._place(axes, renderer))
        for text in self.texts:
            text.draw(renderer)
        self.stale = False

    def _place(self, axes: Any, renderer: Any) -> Iterator[Text]:
        unit, origin = renderer.points_to_pixels(1.0), axes.bbox.min
        taken = np.zeros((axes.bbox.size / unit).astype(int), bool)
        spots = (axes.transData.transform(self.points) - origin) / unit
        pen, to_data = self._pen, axes.transData.inverted()
        pen.set(figure=axes.figure, transform=axes.transData)

        @cache
        def measure(text: str) -> list[float]:
            pen.set_text(text)
            return (pen.get_window_extent(renderer).size / unit).tolist()

        height = measure("x")[1]
        in_view = np.flatnonzero(((spots >= 0) & (spots <= taken.shape)).all(axis=1))
        for row, spot in zip(in_view, spots[in_view].tolist(), strict=True):
            # Measuring is slow and most names have no room, so first try the sum of the letters.
            name = self.names[row]
            guess = sum(measure(letter)[0] for letter in name) if name.isascii() else height
            may_fit = name and _find_room(taken, spot, guess, height)
            if may_fit and (room := _find_room(taken, spot, *measure(name))):
                centre, area = room
                area[:] = True
                pen.set_text(name)
                pen.set_position(to_data.transform(np.multiply(centre, unit) + origin))
                yield copy.copy(pen)


def _find_room(taken: np.ndarray, spot: list[float], width: float, height: float) -> tuple | None:
    """Return the centre and the part of `taken` of the first free box beside `spot`."""
    half_width, half_height = width / 2 + _MARGIN[0], height / 2 + _MARGIN[1]
    for across, up in _SIDES:
        x, y = spot[0] + across * (half_width + 1), spot[1] + up * (half_height + 1)
        left, right = round(x - half_width), round(x + half_width)
        bottom, top = round(y - half_height), round(y + half_height)
        area = taken[left:right, bottom:top]
        is_inside = min(left, bottom) >= 0 and area.shape == (right - left, top - bottom)
        if is_inside and not np.count_nonzero(area):
            return (x, y), area
    return None
