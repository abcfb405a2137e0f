"""The list of layers, with legends, opacity, bands and the swipe."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from nicegui import ui

from layermill.workbench.layers.painter import Layer
from layermill.workbench.layers.rasters import Picture
from layermill.workbench.page.screen import Screen, heading, hint, row, swatch

_MOST_IN_LEGEND = 24
_STRETCHES = {"None": None, "Full range": 0.0, "Cut 1%": 1.0, "Cut 2%": 2.0, "Cut 5%": 5.0}


def layer_list(screen: Screen) -> None:
    heading("Layers")
    _swipe(screen)
    screen.part(lambda: screen.bench.layers, partial(_entries, screen), "layers")


def _swipe(screen: Screen) -> None:
    """Left of the divider, only the chosen layer and those under it show."""

    def apply() -> None:
        left.set_visibility(bool(switch.value))
        screen.canvas.set(swipe=left.value if switch.value else None)

    def offer(names: list[str]) -> None:
        below_top = dict(enumerate(names[:-1] or [""]))
        left.set_options(below_top, value=left.value if left.value in below_top else 0)
        switch.set_enabled(len(names) > 1)

    switch = ui.switch("Swipe", on_change=apply).props("dense")
    left = ui.select({0: ""}, value=0, label="Left side shows up to", on_change=apply).props("dense")
    left.set_visibility(False)
    screen.follow(left, lambda: [layer.name for layer in screen.bench.layers], offer)


def _entries(screen: Screen, layers: list[Layer]) -> None:
    if not layers:
        hint("Nothing to show.")
    for layer in reversed(layers):
        with ui.element().classes("layer"):
            _entry(screen, layer)


def _entry(screen: Screen, layer: Layer) -> None:
    def setter(name: str) -> Any:
        return lambda event: screen.do(setattr, layer, name, event.value)

    with row():
        ui.checkbox(layer.name, value=layer.visible, on_change=setter("visible")).props("dense")
        zoom = ui.button(icon="center_focus_strong", on_click=lambda: screen.canvas.go(layer.painter.bounds))
        zoom.props('flat dense size=sm color=grey-7 aria-label="Zoom to layer"').tooltip("Zoom to this layer")
    with row():
        hint("Opacity")
        ui.slider(min=0, max=1, step=0.05, value=layer.opacity, on_change=setter("opacity")).props("dense")
    screen.part(lambda: layer.painter.legend, _legend, "legend")
    if isinstance(layer.painter, Picture):
        with ui.expansion("Bands and stretch").props("dense"):
            _tones(screen, layer, layer.painter)


def _legend(legend: Any) -> None:
    for name, colour in islice(legend.items(), _MOST_IN_LEGEND):
        with row():
            swatch(colour)
            ui.label(name)
    if len(legend) > _MOST_IN_LEGEND:
        hint(f"and {len(legend) - _MOST_IN_LEGEND} more")


def _tones(screen: Screen, layer: Layer, picture: Picture) -> None:
    def apply() -> None:
        chosen = tuple(band.value for band in bands)
        screen.bench.tone(layer, replace(picture.tones, bands=chosen, percent=_STRETCHES[stretch.value]))

    names = {
        at: band.name + (f" ({band.wavelength_nm:.0f} nm)" if band.wavelength_nm else "")
        for at, band in enumerate(picture.raster.bands)
    }
    bands = [
        ui.select(names, label=f"Shown as {colour}", value=at, on_change=apply).props("dense")
        for colour, at in zip(("red", "green", "blue"), picture.tones.bands, strict=True)
    ]
    present = next(name for name, percent in _STRETCHES.items() if percent == picture.tones.percent)
    stretch = ui.select(list(_STRETCHES), label="Stretch", value=present, on_change=apply).props("dense")
