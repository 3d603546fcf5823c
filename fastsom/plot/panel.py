"""One scene as a Bokeh figure. Users' text goes only where Bokeh reads no HTML and no TeX."""

from typing import Any

import numpy as np
from bokeh import events, models
from bokeh.core.properties import value
from bokeh.models.annotations import ColorBar, Legend, LegendItem
from bokeh.models.widgets import Select
from bokeh.plotting import figure
from bokeh.transform import linear_cmap
from matplotlib.colors import Colormap, to_hex

from fastsom.data.labels import Classes
from fastsom.plot import geometry, palette
from fastsom.plot.scene import Cells, Items, Scene

_MARKERS = ("circle", "triangle", "square", "diamond")
_MANY, _MANY_CELLS = 3000, 1000
_FONT, _FONT_SIZE = "sans-serif", "12px"
_BAR: dict[str, Any] = {"width": 12, "padding": 6, "major_tick_line_color": None}
_SWITCH = """
const {values, palette, low, high} = layers[Number(cb_obj.value)]
mapper.setv({palette, low, high})
source.data = {...source.data, value: values}
"""
_STAND_IN = """
const is_moving = cb_obj.event_name == "lodstart"
const {value} = cells.data_source.data, [pixels] = image.data_source.data.image
if (is_moving) {
  owners.forEach((cell, at) => (pixels[at] = cell < 0 ? -Infinity : value[cell]))
  image.data_source.change.emit()
}
image.visible = is_moving
cells.visible = !is_moving
"""


class Panel:
    """A `plot`, its `switch` between layers or None, and the `parts` that names.js uses."""

    def __init__(self, scene: Scene, width: int, height: int) -> None:
        middle, extent = scene.bounds.mean(axis=0), np.ptp(scene.bounds, axis=0)
        scale = ((width, height) / extent).min()
        frame = np.maximum(extent * scale, 240).round()
        (left, low), (right, high) = middle + np.outer([-0.5, 0.5], frame / scale)
        n_discs = len(scene.cells.centres) if scene.cells and not scene.cells.lattice else 0
        options: dict[str, Any] = {
            "x_range": (left, right),
            "y_range": (high, low) if scene.is_y_down else (low, high),
            "frame_width": int(frame[0]),
            "frame_height": int(frame[1]),
            "tools": "pan,wheel_zoom,zoom_in,zoom_out,reset,save",
            "active_scroll": "wheel_zoom",
            "toolbar_location": "left",
            # While the view moves, dots are thinned if there are many, and a graph's nodes never.
            "lod_threshold": max(_MANY, n_discs),
            "lod_factor": 8,
            "lod_interval": 10_000,
            "lod_timeout": 200,
        }
        self.plot: Any = figure(**options)
        self.plot.axis.visible = self.plot.grid.visible = False
        self.plot.toolbar.logo = None
        self.switch: Any = None
        if len(scene.links):
            self.plot.segment(*scene.links.reshape(-1, 4).T, color=palette.FAINT)
        cell_hover = scene.cells and self._add_cells(scene.cells)
        if len(scene.seams):
            dashes: dict[str, Any] = {"color": palette.INK, "line_width": 3, "line_dash": "dashed"}
            self.plot.segment(*scene.seams.reshape(-1, 4).T, name="seams", **dashes)
        dots = self._add_items(scene.items)
        if cell_hover:  # an item's tooltip takes the place of that of the cell under it
            code = "return items.inspected.indices.length == 0"
            rule = models.CustomJS(args={"items": dots.data_source}, code=code)
            cell_hover.update(filters={"@x": rule})
            self.plot.add_tools(cell_hover)
        self.parts = self._add_lettering(scene.items) | {"plot": self.plot, "dots": dots}

    def _add_cells(self, cells: Cells) -> Any:
        layers = [_scale(layer.values, layer.colors) for layer in cells.layers]
        x, y = cells.centres.T
        data: dict[str, Any] = {"x": x, "y": y, "value": layers[0]["values"]}
        data |= {f"fact{at}": lines for at, lines in enumerate(cells.facts.values())}
        fill = self._add_colorbar("value", layers[0])
        look = {"source": models.ColumnDataSource(data), "color": fill, "name": "cells"}
        if cells.lattice == "hex":
            r = np.rint(-y / (1.5 * geometry.HEX_SIDE))
            look["source"].data.update(q=np.rint(x - r / 2), r=r)
            look |= {"line_color": None} if len(x) > _MANY else {}  # outlines only hide seams
            glyphs = self.plot.hex_tile("q", "r", size=geometry.HEX_SIDE, **look)
        elif cells.lattice == "rect":
            look |= {"line_color": None, "dilate": True}
            glyphs = self.plot.rect("x", "y", cells.width, cells.width, **look)
        else:
            glyphs = self.plot.circle("x", "y", cells.width / 2, line_color=palette.FAINT, **look)
        if cells.lattice and len(x) > _MANY_CELLS:
            self._add_stand_in(
                geometry.bricks(cells.centres, cells.width, cells.lattice), glyphs, fill
            )
        if len(layers) > 1:
            options: Any = [(str(at), layer.name) for at, layer in enumerate(cells.layers)]
            self.switch = Select(title="Colour nodes by", options=options, value="0")
            args = {"layers": layers, "mapper": fill.transform, "source": look["source"]}
            self.switch.js_on_change("value", models.CustomJS(args=args, code=_SWITCH))
        tips = [(title, f"@fact{at}") for at, title in enumerate(cells.facts)]
        return _hover(glyphs, tips + [("value", "@value")] * (len(layers) > 1))

    def _add_stand_in(self, bricks: tuple, cells: Any, fill: Any) -> None:
        """Show one image in place of the `cells` while the view moves, which draws far sooner."""
        owners, (low, high) = bricks
        fill.transform.low_color = (0, 0, 0, 0)  # for the pixels without a cell
        (x, y), (dw, dh), pixels = low, high - low, np.zeros(owners.shape)
        look = {"color_mapper": fill.transform, "visible": False, "name": "stand-in"}
        image = self.plot.image([pixels], x, y, dw, dh, **look)
        args = {"cells": cells, "image": image, "owners": owners.ravel()}
        script = models.CustomJS(args=args, code=_STAND_IN)
        self.plot.js_on_event(events.LODStart, script)
        self.plot.js_on_event(events.LODEnd, script)

    def _add_items(self, items: Items) -> Any:
        x, y = items.points.T
        data: dict[str, Any] = {"x": x, "y": y, "name": items.names}
        tips = [("name", "@name"), ("position", "@x, @y")]
        look: dict[str, Any] = {"fill_color": palette.ACCENT}
        if isinstance(items.shading, Classes):
            codes, looks = items.shading.codes, palette.looks(items.shading)
            data["label"] = [items.shading.names[code] for code in codes]
            data["color"] = [looks[code][0] for code in codes]
            data["marker"] = [_MARKERS[looks[code][1]] for code in codes]
            look = {"fill_color": "color", "marker": "marker"}
            self._add_legend(items.shading)
        elif items.shading is not None:
            data["label"] = items.shading
            look["fill_color"] = self._add_colorbar("label", _scale(items.shading, palette.VALUES))
        size = np.clip((130 if items.are_named else 280) / np.sqrt(len(x) + 1), 3, 8)
        look |= {"line_color": palette.INK if size > 5 else None, "line_width": 0.4, "size": size}
        look["fill_alpha"] = 0.6 if len(x) > _MANY else 1
        source = models.ColumnDataSource(data)
        dots = self.plot.scatter("x", "y", source=source, name="items", **look)
        self.plot.add_tools(_hover(dots, tips + [("label", "@label")] * ("label" in data)))
        return dots

    def _add_lettering(self, items: Items) -> dict[str, Any]:
        found: Any = models.ColumnDataSource({"x": [], "y": []}, name="found")
        written: Any = models.ColumnDataSource({"x": [], "y": [], "text": []}, name="written")
        ring = {"size": 14, "fill_color": None, "line_color": "#d55e00", "line_width": 2.5}
        self.plot.scatter("x", "y", source=found, **ring)
        font = {"text_font": value(_FONT), "text_font_size": _FONT_SIZE, "text_color": palette.INK}
        paper = {"background_fill_color": "white", "background_fill_alpha": 0.7}
        self.plot.text("x", "y", source=written, anchor="bottom", y_offset=-4, **font, **paper)
        facts = {"font": f"{_FONT_SIZE} {_FONT}", "are_named": items.are_named}
        return facts | {"found": found, "written": written}

    def _add_legend(self, classes: Classes) -> None:
        entries = []
        for name, (color, variant) in zip(classes.names, palette.looks(classes), strict=True):
            key = self.plot.scatter([np.nan], [np.nan], color=color, marker=_MARKERS[variant])
            entries.append(LegendItem(label=name, renderers=[key]))
        look: dict[str, Any] = {"location": "top", "border_line_color": None, "nrows": 20}
        self.plot.add_layout(Legend(items=entries, spacing=0, **look), "right")

    def _add_colorbar(self, column: str, scale: dict[str, Any]) -> Any:
        ends = scale["low"], scale["high"]
        fill: Any = linear_cmap(column, scale["palette"], *ends, nan_color=palette.BLANK)
        self.plot.add_layout(ColorBar(color_mapper=fill.transform, **_BAR), "right")
        return fill


def _scale(values: np.ndarray, colors: Colormap) -> dict[str, Any]:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    shades = [to_hex(shade) for shade in colors(np.linspace(0, 1, 64))]
    high = high if high > low else low + 1
    return {"values": values, "palette": shades, "low": low, "high": high}


def _hover(glyphs: Any, tips: list[tuple[str, str]]) -> Any:
    options: dict[str, Any] = {"renderers": [glyphs], "tooltips": tips, "limit": 3}
    return models.HoverTool(visible=False, **options)
