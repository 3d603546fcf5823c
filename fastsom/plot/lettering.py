"""Names beside points, without overlap."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.artist import Artist, allow_rasterization
from matplotlib.patheffects import withStroke
from matplotlib.text import Text

from fastsom.plot.palette import INK
from fastsom.plot.text import plain

# Where a name may go, in its own half widths and heights: above, below, right and left.
_SIDES = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])
_MARGIN = np.array([2.0, 0.75])  # in typographic points, which are also the unit of the bookkeeping


class Names(Artist):
    """As many names as there is room for, the earlier ones first.

    They are placed when drawn, so they stay apart after any change of layout, size or zoom.
    `texts` holds the ones that were drawn last.
    """

    zorder = 5

    def __init__(self, points: np.ndarray, names: np.ndarray, **style: Any) -> None:
        super().__init__()
        self.points, self.names = points, list(map(str, names))
        halo = [withStroke(linewidth=1.8, foreground="white", alpha=0.8)]
        defaults = {"size": 7, "color": INK, "path_effects": halo, "ha": "center", "va": "center"}
        self._pen = Text(**defaults | plain(self.names))
        self._pen.set(**style)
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
        font_size = float(pen.get_fontsize())
        for row in np.flatnonzero(((spots >= 0) & (spots <= taken.shape)).all(axis=1)):
            # Measuring is slow, so first see whether a single letter would fit.
            name, spot = self.names[row], spots[row]
            if not name or _find_room(taken, spot, np.full(2, font_size / 2)) is None:
                continue
            pen.set_text(name)
            half = pen.get_window_extent(renderer).size / unit / 2 + _MARGIN
            if (room := _find_room(taken, spot, half)) is not None:
                centre, area = room
                area[:] = True
                pen.set_position(to_data.transform(centre * unit + origin))
                yield copy.copy(pen)


def _find_room(taken: np.ndarray, spot: np.ndarray, half: np.ndarray) -> tuple | None:
    """Return the centre and the part of `taken` of the first free box beside `spot`."""
    centres = spot + _SIDES * (half + 1)
    boxes = np.rint(np.hstack([centres - half, centres + half])).astype(int).tolist()
    for centre, (left, bottom, right, top) in zip(centres, boxes, strict=True):
        area = taken[left:right, bottom:top]
        if min(left, bottom) >= 0 and area.shape == (right - left, top - bottom) and not area.any():
            return centre, area
    return None
