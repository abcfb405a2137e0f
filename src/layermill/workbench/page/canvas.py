"""The map element. `canvas.js` is its other half."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nicegui import ui

from layermill.workbench.layers.painter import SIDE, Bounds, Layer

# Asking for NiceGUI's own map element also makes its copy of Leaflet importable in the page.
LEAFLET_CSS = Path(inspect.getfile(ui.leaflet)).parent / "dist" / "leaflet" / "leaflet.css"


class Canvas(ui.element, component="canvas.js"):
    """Emits `pick` with x, y and reach, `box` with bounds, `hover` with x and y, and `finish`."""

    def __init__(self) -> None:
        super().__init__()
        self.set(side=SIDE, layers=[], home=None, highlights=[], swipe=None, boxes="never", hovers=False)

    def set(self, **props: Any) -> None:
        self.props.update(props)
        self.update()

    def go(self, bounds: Bounds, closest_zoom: float = 3) -> None:
        self.run_method("go", bounds, closest_zoom)

    def go_near(self, shape: Any, closest_zoom: float = 2) -> None:
        """Show a shape with some of its surroundings."""
        left, top, right, bottom = shape.bounds
        margin = 2 * max(right - left, bottom - top)
        self.go((left - margin, top - margin, right + margin, bottom + margin), closest_zoom)


def described(layers: Sequence[Layer]) -> list[dict[str, Any]]:
    """The visible layers, as the map needs them."""
    return [
        {
            "number": layer.number,
            "order": order,
            "painter": painter.number,
            "opacity": layer.opacity,
            "labels": painter.has_labels,
        }
        for order, (layer, painter) in enumerate((layer, layer.painter) for layer in layers)
        if layer.visible
    ]
