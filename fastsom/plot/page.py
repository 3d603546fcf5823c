"""The interactive page: panels under one search box, as a notebook output or a file."""

import html
from importlib.resources import files
from os import PathLike
from typing import Any

from bokeh import events, models
from bokeh.embed import file_html
from bokeh.models.widgets import Div, TextInput
from bokeh.resources import INLINE

from fastsom.plot.panel import Panel
from fastsom.plot.scene import Scene
from fastsom.storage.atomic import replacing

_SCRIPT = files(__package__).joinpath("names.js").read_text("utf-8")
_HEADER_HEIGHT = 170


class Page:
    """An interactive picture. In a notebook, it shows itself as the last value of a cell.

    Attributes
    ----------
    layout : bokeh.models.Column
        The page as a Bokeh model, to change it or to put it into a larger document.
    title : str
    """

    def __init__(self, scenes: dict[str, Scene], title: str) -> None:
        size = (900, 680) if len(scenes) == 1 else (480, 480)
        panels = [Panel(scene, *size) for scene in scenes.values()]
        items = next(iter(scenes.values())).items
        summary = f"{items.n_rows:,} rows"
        if len(items.names) < items.n_rows:
            summary = f"{len(items.names):,} of {summary} are drawn and searched"
        search, status = TextInput(title="Search", width=220), _text(summary, align="end")
        args = {"panels": [panel.parts for panel in panels], "search": search, "status": status}
        script = models.CustomJS(args=args | {"summary": summary}, code=_SCRIPT, module=True)
        search.js_on_change("value_input", script)
        figures: list[Any] = []
        for caption, panel in zip(scenes, panels, strict=True):
            panel.plot.js_on_change("inner_width", script)  # set when the plot is first laid out
            panel.plot.x_range.js_on_change("start", script)
            panel.plot.y_range.js_on_change("start", script)
            panel.plot.js_on_event(events.LODEnd, script)
            figures.append(models.Column(children=[_text(caption)] * bool(caption) + [panel.plot]))
        controls = [search, *(panel.switch for panel in panels if panel.switch), status]
        heading = _text(title, styles={"font-size": "18px", "font-weight": "600"})
        lines = [models.Row(children=figures[at : at + 2]) for at in range(0, len(figures), 2)]
        children: list[Any] = [heading, models.Row(children=controls), *lines]
        self.layout, self.title = models.Column(children=children, margin=10), title
        self._height = _HEADER_HEIGHT + len(lines) * max(p.plot.frame_height + 40 for p in panels)

    def to_html(self) -> str:
        """Return the page as one HTML document that holds its data and all its scripts."""
        return file_html(self.layout, INLINE, self.title)

    def save(self, path: str | PathLike) -> None:
        """Write the page as one HTML file that works offline.

        Parameters
        ----------
        path : str or path
        """
        with replacing(path) as file:
            file.write(self.to_html().encode())

    def _repr_html_(self) -> str:
        style = f"width: 100%; height: {self._height}px; border: 0; background: white"
        return f'<iframe style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'


def _text(text: str, **options: Any) -> Div:
    return Div(text=text, render_as_text=True, disable_math=True, **options)
