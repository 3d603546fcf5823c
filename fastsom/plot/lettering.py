"""Names beside points, without overlap."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.artist import Artist, allow_rasterization

from fastsom.plot.pens import TextPen, choose_pen
from fastsom.plot.text import plain

# Where a name may go, in its own half widths and heights: above, below, right and left.
_SIDES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])
_MARGIN = (2.0, 0.75)  # in typographic points, which are also the unit of the bookkeeping
_FIRST_BATCH = 256


class Names(Artist):
    """As many names as there is room for, the earlier ones first.

    They are placed when drawn, so they stay apart after any change of layout, size or zoom.
    `shown` lists the ones that were drawn last, and `parts` the artists that drew them.
    """

    zorder = 5

    def __init__(self, points: np.ndarray, names: np.ndarray, **style: Any) -> None:
        super().__init__()
        self.points, self.names = points, [" ".join(str(name).split()) for name in names]
        self._make_pen, self._sample = choose_pen(plain(self.names), style)
        self._view: tuple = ()
        self.shown: list[str] = []
        self.parts: list[Any] = []
        self.set_in_layout(False)

    @allow_rasterization
    def draw(self, renderer: Any) -> None:
        """Draw the names, placing them anew if the view has changed."""
        if not self.get_visible():
            return
        axes: Any = self.axes
        view = axes.bbox.bounds, axes.viewLim.bounds, type(renderer)
        if view != self._view:
            self._write(axes, renderer)
            self._view = view
        for part in self.parts:
            part.draw(renderer)
        self.stale = False

    def _write(self, axes: Any, renderer: Any) -> None:
        self._sample.set(figure=axes.figure, transform=axes.transData)
        pen, unit = self._make_pen(self._sample, renderer), renderer.points_to_pixels(1.0)
        spots = (axes.transData.transform(self.points) - axes.bbox.min) / unit
        found = dict(self._place(pen, spots, (axes.bbox.size / unit).astype(int)))
        pixels = np.reshape(list(found.values()), (-1, 2)) * unit + axes.bbox.min
        self.shown = [self.names[row] for row in found]
        self.parts = pen.write(self.shown, axes.transData.inverted().transform(pixels))

    def _place(self, pen: TextPen, spots: np.ndarray, extent: np.ndarray) -> Iterator[tuple]:
        """Yield each row whose name has room, and the centre of that room."""
        taken = np.zeros(extent, bool)
        in_view = np.flatnonzero(((spots >= 0) & (spots <= extent)).all(axis=1))
        rows, first = [row for row in in_view.tolist() if self.names[row]], 0
        # Most names have no room, which a whole batch learns at once from guesses of their sizes.
        while batch := rows[first : 2 * first + _FIRST_BATCH]:
            first += len(batch)
            guesses = [pen.guess(self.names[row]) for row in batch]
            boxes = _boxes(spots[batch], np.array(guesses), extent)[1]
            for at in np.flatnonzero(_are_free(taken, boxes).any(axis=1)):
                if _first_free(taken, boxes[at]) is None:
                    continue
                row = batch[at]
                centres, sides = _boxes(spots[row], np.array(pen.size(self.names[row])), extent)
                if (side := _first_free(taken, sides)) is not None:
                    left, low, right, high = sides[side]
                    taken[left:right, low:high] = True
                    yield row, centres[side]


def _boxes(
    spots: np.ndarray, sizes: np.ndarray, extent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and the corners of a box on each side of the spots.

    A box that crosses the frame is all zeros.
    """
    halves = sizes[..., None, :] / 2 + _MARGIN
    centres = spots[..., None, :] + _SIDES * (halves + 1)
    low, high = np.rint([centres - halves, centres + halves]).astype(int)
    is_inside = ((low >= 0) & (high <= extent)).all(axis=-1, keepdims=True)
    return centres, np.concatenate([low, high], axis=-1) * is_inside


def _are_free(taken: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Test many boxes, by the table of sums over rectangles."""
    sums = np.pad(taken, (1, 0)).cumsum(axis=1, dtype=np.int32).cumsum(axis=0, dtype=np.int32)
    left, low, right, high = np.moveaxis(boxes, -1, 0)
    return (right > 0) & (
        sums[right, high] + sums[left, low] == sums[left, high] + sums[right, low]
    )


def _first_free(taken: np.ndarray, boxes: np.ndarray) -> int | None:
    for side, (left, low, right, high) in enumerate(boxes.tolist()):
        if right and not np.count_nonzero(taken[left:right, low:high]):
            return side
    return None
