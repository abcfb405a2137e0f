"""What each band of an image is, and which of them the user wants."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from layermill.errors import InputError, OptionError, listing

#: `"3,2,1"`, `"1-32"`, `"B4,B8"`, `"red=3,nir=4"`, or a sequence of such items.
BandChoice = str | Sequence[int | str]

_COLOURS = ("red", "green", "blue", "nir")


@dataclass(frozen=True)
class Band:
    """One band. Its physical value is `stored * scale + offset`."""

    name: str
    wavelength_nm: float | None = None
    colour: str | None = None
    scale: float = 1.0
    offset: float = 0.0


def describe_bands(dataset: Any, unnamed: Mapping[int, str]) -> list[Band]:
    """Bands of an open rasterio dataset. `unnamed` maps each index, from 1, to a spare name."""
    facts = list(zip(dataset.descriptions, dataset.colorinterp, dataset.scales, dataset.offsets, strict=True))
    bands = []
    for index, fallback in unnamed.items():
        description, interpretation, scale, offset = facts[index - 1]
        description = (description or "").strip()
        colour = next((word for word in (description.lower(), interpretation.name) if word in _COLOURS), None)
        # ENVI's descriptions are wavelengths or processing history, which make poor names.
        name = description if re.fullmatch(r"[^\W\d][\w -]{0,23}", description) else colour or fallback
        bands.append(Band(name, _wavelength_nm(dataset, index), colour, scale, offset))
    return bands


def _wavelength_nm(dataset: Any, index: int) -> float | None:
    tags = {key.lower(): value for key, value in dataset.tags(index).items()}
    text = tags.get("wavelength") or dataset.tags(index, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM", "")
    number = re.match(r"\s*(\d+\.?\d*(e[+-]?\d+)?)", text, re.IGNORECASE)
    if number is None:
        return None
    # Headers often misstate the unit, but no optical band is under 100 nm or over 100 µm.
    value = float(number[1])
    return round(value * 1000, 6) if value < 100 else value


def with_unique_names(bands: Sequence[Band]) -> list[Band]:
    """Number the bands if two share a name."""
    if len({band.name.lower() for band in bands}) == len(bands):
        return list(bands)
    return [replace(band, name=f"b{number}") for number, band in enumerate(bands, 1)]


def choose_bands(bands: Sequence[Band], choice: BandChoice | None, source: str) -> dict[int, Band]:
    """The wanted bands by their position in `bands`, in the wanted order.

    A list of new names, one for each band, names them in the file's order.
    """
    if choice is None:
        return dict(enumerate(bands))
    items = [str(item).strip() for item in (choice.split(",") if isinstance(choice, str) else choice)]
    known = {band.name.lower() for band in bands}
    all_words = all(re.fullmatch(r"[^\W\d]\w*", item) for item in items)
    if all_words and len(items) == len(bands) and not known.issuperset(item.lower() for item in items):
        items = [f"{item}={number}" for number, item in enumerate(items, 1)]
    chosen: dict[int, Band] = {}
    for item in items:
        name, _, wanted = item.rpartition("=")
        for position in _positions(wanted, bands, source):
            if position in chosen:
                raise OptionError(f"`bands` names band {position + 1} twice. Name each band once.")
            chosen[position] = _renamed(bands[position], name) if name else bands[position]
    return chosen


def _renamed(band: Band, name: str) -> Band:
    return replace(band, name=name, colour=name.lower() if name.lower() in _COLOURS else None)


def _positions(item: str, bands: Sequence[Band], source: str) -> range:
    names = [band.name.lower() for band in bands]
    if item.lower() in names:
        return range(names.index(item.lower()), names.index(item.lower()) + 1)
    span = re.fullmatch(r"(\d+)(?:-(\d+))?", item)
    if span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(bands):
        return range(int(span[1]) - 1, int(span[2] or span[1]))
    raise InputError(
        f"{source}: there is no band '{item}'. Give `bands` numbers from 1 to {len(bands)}, "
        f"or these names: {listing(band.name for band in bands)}."
    )
