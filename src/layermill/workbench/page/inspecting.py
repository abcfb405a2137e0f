"""The Inspect tab: the attributes and photo of what was clicked, and a chart audit's findings."""

import base64
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nicegui import ui

from layermill.errors import InputError
from layermill.workbench.layers.painter import Finding, Layer
from layermill.workbench.page.screen import Screen, heading, hint, row

_LISTED = 8
_MOST_CHARACTERS = 300


def inspect_panel(screen: Screen) -> None:
    screen.part(
        lambda: [layer for layer in screen.bench.layers if _is_audit(layer)], partial(_audits, screen)
    )
    screen.part(lambda: screen.findings, _findings, "attributes")


def _findings(findings: list[tuple[str, Finding]] | None) -> None:
    if not findings:
        hint("Click the map to see what is there." if findings is None else "Nothing is there.")
    for name, finding in findings or ():
        heading(name)
        if finding.photo_places:
            _photo(finding.photo_places)
        with ui.element().classes("pairs"):
            for field, value in finding.attributes.items():
                if text := _text(value):
                    ui.label(str(field))
                    ui.label(text)


def _text(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    text = f"{value:.7g}" if isinstance(value, float | np.floating) else str(value)
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"


def _photo(places: Sequence[Path]) -> None:
    """It is decoded and sent inside the page, so no address leads to the file."""
    from layermill.report.figures import encode
    from layermill.scenes.photos.reading import read_photo

    path = next((place for place in places if place.is_file()), None)
    try:
        if path is None:
            raise InputError("The photo is no longer there.")
        content = base64.b64encode(encode(np.asarray(read_photo(path).image), "jpeg")).decode()
    except InputError as error:
        ui.label(f"{path or places[0]}: {error}").classes("problem")
    else:
        ui.element("img").classes("photo").props["src"] = f"data:image/jpeg;base64,{content}"


def _is_audit(layer: Layer) -> bool:
    table = getattr(layer.painter, "table", None)
    return table is not None and {"kind", "veto", "detail"} <= set(table)


def _audits(screen: Screen, layers: list[Layer]) -> None:
    for layer in layers:
        _audit(screen, layer.name, layer.painter)


def _audit(screen: Screen, name: str, painter: Any) -> None:
    """Broken vetoes come first. The list shows the stretch that holds the present finding."""
    table, at = painter.table, -1
    vetoes = table["veto"].fillna(False).to_numpy(bool)
    order = np.argsort(~vetoes, kind="stable")

    def go(place: int) -> None:
        nonlocal at
        at = place % len(order)
        finding = painter.finding(order[at])
        screen.findings = [(name, finding)]
        screen.canvas.go_near(finding.shape, closest_zoom=0)

    def stretch(present: int) -> None:
        first = max(present, 0) // _LISTED * _LISTED
        for place, found in enumerate(order[first : first + _LISTED], first):
            marks = "choice" + " chosen" * (place == present) + " veto" * bool(vetoes[found])
            with row(marks).on("click", partial(screen.do, go, place)):
                ui.label(f"{place + 1}. " + str(table["kind"].iloc[found]).replace("_", " "))

    heading(f"Audit: {len(order):,} findings, {vetoes.sum():,} of them broken vetoes")
    with row():
        screen.button("Previous", lambda: go(max(at, 0) - 1), icon="chevron_left")
        screen.button("Next", lambda: go(at + 1), icon="chevron_right")
    screen.part(lambda: at, stretch, "audit")
