"""The list of layers, with legends, opacity, bands and the swipe."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from nicegui import ui

from layermill.workbench.layers.painter import Layer
from layermill.workbench.layers.rasters import Picture
from layermill.workbench.page.parts import heading, hint, labelled, row, swatch
from layermill.workbench.page.screen import Screen
from layermill.workbench.words import say

_MOST_IN_LEGEND = 24
_STRETCHES = {"None": None, "Full range": 0.0, "Cut 1%": 1.0, "Cut 2%": 2.0, "Cut 5%": 5.0}


def layer_list(screen: Screen) -> None:
    heading(say("Layers"))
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

    switch = ui.switch(say("Swipe"), on_change=apply).props("dense")
    left = ui.select({0: ""}, value=0, label=say("Left side shows up to"), on_change=apply).props("dense")
    left.set_visibility(False)
    screen.follow(left, lambda: [layer.name for layer in screen.bench.layers], offer)


def _entries(screen: Screen, layers: list[Layer]) -> None:
    if not layers:
        hint(say("Nothing to show."))
    for layer in reversed(layers):
        with ui.element().classes("layer"):
            _entry(screen, layer)


def _entry(screen: Screen, layer: Layer) -> None:
    def setter(name: str) -> Any:
        return lambda event: screen.do(setattr, layer, name, event.value)

    with row():
        tick = ui.checkbox(layer.name, value=layer.visible, on_change=setter("visible")).props("dense")
        screen.follow(tick, lambda: layer.visible, tick.set_value)
        zoom = ui.button(icon="center_focus_strong", on_click=lambda: screen.canvas.go(layer.painter.bounds))
        labelled(zoom, say("Zoom to this layer")).props("flat dense size=sm color=grey-7").tooltip(
            say("Zoom to this layer")
        )
    with row():
        hint(say("Opacity"))
        slider = ui.slider(min=0, max=1, step=0.05, value=layer.opacity, on_change=setter("opacity"))
        labelled(slider.props("dense"), say("Opacity of {layer}", layer=layer.name))
    screen.part(lambda: layer.painter.legend, _legend, "legend")
    if isinstance(layer.painter, Picture):
        with ui.expansion(say("Bands and stretch")).props("dense"):
            _tones(screen, layer, layer.painter)


def _legend(legend: Any) -> None:
    for name, colour in islice(legend.items(), _MOST_IN_LEGEND):
        with row():
            swatch(colour)
            ui.label(name)
    if len(legend) > _MOST_IN_LEGEND:
        hint(say("and {count} more", count=len(legend) - _MOST_IN_LEGEND))


def _tones(screen: Screen, layer: Layer, picture: Picture) -> None:
    def apply() -> None:
        chosen = tuple(band.value for band in bands)
        screen.bench.tone(layer, replace(picture.tones, bands=chosen, percent=_STRETCHES[stretch.value]))

    names = {
        at: band.name + (f" ({band.wavelength_nm:.0f} nm)" if band.wavelength_nm else "")
        for at, band in enumerate(picture.raster.bands)
    }
    bands = [
        ui.select(names, label=say("Shown as {colour}", colour=say(colour)), value=at, on_change=apply).props(
            "dense"
        )
        for colour, at in zip(("red", "green", "blue"), picture.tones.bands, strict=True)
    ]
    present = next(name for name, percent in _STRETCHES.items() if percent == picture.tones.percent)
    stretch = ui.select(
        {name: say(name) for name in _STRETCHES}, label=say("Stretch"), value=present, on_change=apply
    ).props("dense")
