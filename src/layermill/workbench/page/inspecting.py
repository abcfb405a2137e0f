"""The Inspect tab: the attributes and the photo of what was clicked."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nicegui import ui

from layermill.errors import InputError
from layermill.workbench.layers.painter import Finding
from layermill.workbench.page.parts import heading, hint, picture
from layermill.workbench.page.screen import Screen
from layermill.workbench.words import say

_MOST_CHARACTERS = 300
_MOST_FINDINGS = 60


def inspect_panel(screen: Screen) -> None:
    """Build the tab."""
    screen.part(lambda: screen.findings, partial(_findings, screen), "attributes")


def _findings(screen: Screen, findings: list[tuple[str, Finding]] | None) -> None:
    if not findings:
        hint(say("Click the map to see what is there.") if findings is None else say("Nothing is there."))
        return
    for name, finding in findings[:_MOST_FINDINGS]:
        heading(name)
        if finding.photo_places:
            _photo([place for place in finding.photo_places if screen.bench.options.reaches(place)])
        pairs(finding.attributes)
    if len(findings) > _MOST_FINDINGS:
        hint(say("and {count} more", count=len(findings) - _MOST_FINDINGS))


def pairs(attributes: Mapping[str, Any]) -> None:
    """List names beside their values. Empty ones are left out."""
    with ui.element().classes("pairs"):
        for field, value in attributes.items():
            if text := _text(value):
                ui.label(str(field))
                ui.label(text)


def _text(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        # Fifteen digits keep an id or a northing whole, and drop what binary fractions add.
        return f"{value:.7g}" if isinstance(value, np.float32) else f"{value:.15g}"
    text = str(value)
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"


def _photo(places: Sequence[Path]) -> None:
    from layermill.scenes.photos.reading import read_photo

    path = next((place for place in places if place.is_file()), None)
    if path is None:
        ui.label(say("The photo is no longer there.")).classes("problem")
        return
    try:
        picture(np.asarray(read_photo(path).image), "photo", path.name)
    except InputError as error:
        ui.label(f"{path}: {error}").classes("problem")
