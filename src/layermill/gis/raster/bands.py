"""What each band of an image is, and which of them the user wants."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from layermill.errors import InputError, OptionError, listing

#: `"3,2,1"`, `"1-32"`, `"B4,B8"`, `"red=3,nir=4"`, or a sequence of such items.
BandChoice = str | Sequence[int | str]

_COLOURS = ("red", "green", "blue", "nir")
_SHORT_NAME = re.compile(r"[^\W\d][\w -]{0,23}")
_DATED_NAME = re.compile(r"(?=.*(19|20)\d\d-?[01]\d-?[0-3]\d)[\w .-]{8,64}")  # a date of a time series
_WORD = re.compile(r"[^\W\d]\w*")
_LEADING_NUMBER = re.compile(r"\s*(\d+\.?\d*(e[+-]?\d+)?)", re.IGNORECASE)
_NUMBER_OR_RANGE = re.compile(r"(?P<first>\d+)(?:-(?P<last>\d+))?")


@dataclass(frozen=True)
class Band:
    """One band of an image.

    Parameters
    ----------
    name : str
        What users and outputs call it.
    wavelength_nm : float, optional
        Its central wavelength in nanometres, if the file states one.
    colour : {'red', 'green', 'blue', 'nir'}, optional
        What it shows, if that is known.
    scale, offset : float
        Its physical value is ``stored * scale + offset``.
    calibrated : bool
        False if it is known to need a scale or an offset that nothing states. It then yields no index.
    """

    name: str
    wavelength_nm: float | None = None
    colour: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    calibrated: bool = True

    def with_stored_offset(self, offset: float) -> "Band":
        """Return this band with ``(stored + offset) * scale`` as its physical value."""
        return replace(self, offset=offset * self.scale, calibrated=True)


def describe_bands(dataset: Any, unnamed: Mapping[int, str]) -> list[Band]:
    """Read what a file says of its bands.

    Parameters
    ----------
    dataset : rasterio.DatasetReader
        The open file.
    unnamed : mapping
        The wanted bands' indexes, from 1, each with a name to use if the file gives none.

    Returns
    -------
    list of Band
    """
    # rasterio asks GDAL about every band each time that one of these is read.
    facts = list(zip(dataset.descriptions, dataset.colorinterp, dataset.scales, dataset.offsets, strict=True))
    reflectance_factor = _reflectance_factor(dataset)
    bands = []
    for index, spare_name in unnamed.items():
        description, interpretation, scale, offset = facts[index - 1]
        if scale == 1:  # a gain that the file also states is that same factor
            scale /= reflectance_factor
        description = (description or "").strip()
        colour = next((word for word in (description.lower(), interpretation.name) if word in _COLOURS), None)
        # ENVI's descriptions are wavelengths or processing history, which make poor names.
        is_name = _SHORT_NAME.fullmatch(description) or _DATED_NAME.fullmatch(description)
        name = description if is_name else colour or spare_name
        bands.append(Band(name, _wavelength_nm(dataset, index), colour, scale, offset))
    return bands


def _reflectance_factor(dataset: Any) -> float:
    """Return the number by which an ENVI header says to divide the values to get reflectance, or 1."""
    stated = _LEADING_NUMBER.match(dataset.tags(ns="ENVI").get("reflectance_scale_factor", ""))
    return (float(stated[1]) if stated else 0) or 1.0


def bad_bands(dataset: Any) -> frozenset[int]:
    """Return the positions, from 0, of the bands that have a 0 in an ENVI header's bad-band list."""
    flags = re.findall(r"\d[\d.e+-]*", dataset.tags(ns="ENVI").get("bbl", ""), re.IGNORECASE)
    return frozenset(position for position, flag in enumerate(flags) if float(flag) == 0)


def _wavelength_nm(dataset: Any, index: int) -> float | None:
    tags = {key.lower(): value for key, value in dataset.tags(index).items()}
    text = tags.get("wavelength") or dataset.tags(index, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM", "")
    number = _LEADING_NUMBER.match(text)
    if number is None:
        return None
    # Headers often misstate the unit, but no optical band is under 100 nm or over 100 µm.
    value = float(number[1])
    return round(value * 1000, 6) if value < 100 else value


def with_unique_names(bands: Sequence[Band]) -> list[Band]:
    """Rename all the bands b1, b2 and so on, if any two share a name."""
    if len({band.name.lower() for band in bands}) == len(bands):
        return list(bands)
    return [replace(band, name=f"b{number}") for number, band in enumerate(bands, 1)]


def choose_bands(bands: Sequence[Band], choice: BandChoice | None, source: str) -> dict[int, Band]:
    """Apply the user's `bands` option.

    Parameters
    ----------
    bands : sequence of Band
        The image's bands.
    choice : str, sequence or None
        Numbers from 1, ranges and names, such as ``'3,2,1'``, ``'1-32'`` or ``'B4,B8'``. ``'red=3'``
        also renames a band, and a list of new names, one for each band, renames them all. None keeps
        all.
    source : str
        The image's name, for messages.

    Returns
    -------
    dict
        The chosen bands in the chosen order, by their position in `bands`.
    """
    if choice is None:
        return dict(enumerate(bands))
    parts = choice.split(",") if isinstance(choice, str) else choice
    items = [str(part).strip() for part in parts]
    known = {band.name.lower() for band in bands}
    all_words = all(map(_WORD.fullmatch, items))
    if all_words and len(items) == len(bands) and not known.issuperset(item.lower() for item in items):
        items = [f"{item}={number}" for number, item in enumerate(items, 1)]
    chosen: dict[int, Band] = {}
    for item in items:
        name, _, wanted = item.rpartition("=")
        for position in _positions(wanted, bands, source):
            if position in chosen:
                raise OptionError(f"`bands` has band {position + 1} twice. Name each band once.")
            chosen[position] = _renamed(bands[position], name) if name else bands[position]
    return chosen


def _renamed(band: Band, name: str) -> Band:
    return replace(band, name=name, colour=name.lower() if name.lower() in _COLOURS else None)


def _positions(item: str, bands: Sequence[Band], source: str) -> Sequence[int]:
    """Find the positions, from 0, of the bands that one name, number or range stands for."""
    names = [band.name.lower() for band in bands]
    if item.lower() in names:
        return [names.index(item.lower())]
    if (unpadded := re.sub(r"^b0", "b", item.lower())) in names:  # Sentinel-2's files spell B4 as B04
        return [names.index(unpadded)]
    if numbers := _NUMBER_OR_RANGE.fullmatch(item):
        first = int(numbers["first"])
        last = int(numbers["last"] or first)
        if 1 <= first <= last <= len(bands):
            return range(first - 1, last)
    raise InputError(
        f"{source}: there is no band '{item}'. In `bands`, use numbers from 1 to {len(bands)}, "
        f"or these names: {listing(band.name for band in bands)}."
    )
