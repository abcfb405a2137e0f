"""Wavelengths for sensors whose files do not state them."""

import logging
import re
from dataclasses import replace

import numpy as np

from layermill.errors import InputError, OptionError, listing
from layermill.gis.notes import note
from layermill.gis.raster.bands import Band
from layermill.gis.raster.image import Raster
from layermill.gis.raster.products.sensors import SENSORS

log = logging.getLogger(__name__)

_COLOUR_NM = {"red": 650.0, "green": 555.0, "blue": 480.0, "nir": 840.0}
# Stacks that leave bands out, by their number of bands.
_LEFT_OUT = {
    ("sentinel-2", 12): ("B10",),
    ("sentinel-2", 10): ("B1", "B9", "B10"),
    ("landsat-7", 6): ("B6",),
    ("landsat-7", 5): ("B6", "B7"),
    ("landsat-8", 7): ("B8", "B9", "B10", "B11"),
}
#: The least that each sensor's products add to every stored value, when they add anything.
_USUAL_OFFSETS = {"sentinel-2": 1000, "landsat-7": 5000, "landsat-8": 5000}
# Zhuhai-1 products start with H and the satellite's letter. We take A to D for OHS-2.
_FILE_NAMES = {
    "ohs-2": r"H[A-D][A-Z]\d_\d{14}",
    "ohs-3": r"H[E-Z][A-Z]\d_\d{14}",
    "sentinel-2": r"S2[A-D]_|T\d\d[A-Z]{3}_\d{8}",
    "landsat-7": r"L[TE]0?[457]",
    "landsat-8": r"L[CO]0?[89]",
}


def band_label(band: Band) -> str | None:
    """Return the "B7" in a band name such as "B07" or "HFM2_..._B07_CMOS3", or None if it has none."""
    numbers = re.findall(r"(?:^|[_.-])B0*(\d+A?)(?=[_.-]|$)", band.name)
    return f"B{numbers[-1]}" if numbers else None


def with_wavelengths(raster: Raster, sensor: str | None = None, *, offset_given: bool = False) -> Raster:
    """Give an image's bands their wavelengths.

    Parameters
    ----------
    raster : Raster
        The image.
    sensor : str, optional
        A key of `SENSORS`. Without it, wavelengths come from the file, from a product's file names, or
        from the bands' colours.
    offset_given : bool
        The user has stated the offset. Otherwise bands that may hold an unstated one are not `calibrated`.

    Returns
    -------
    Raster
        The same pixels. A band has no wavelength if nothing tells it.
    """
    if sensor is not None and sensor not in SENSORS:
        raise OptionError(f"`sensor='{sensor}'` is not known. Use one of: {listing(SENSORS)}.")
    sensor = sensor or _recognise_sensor(raster)
    bands = _sensor_bands(raster, sensor) if sensor else _colour_bands(raster)
    if sensor and not offset_given and _may_hold_offset(raster, sensor):
        bands = tuple(replace(band, calibrated=False) for band in bands)
    if not all(band.calibrated for band in bands) and note("uncalibrated", bands=_names(bands)):
        log.warning(
            "%s: nothing states the offset of its values, so no index is worked out. Give the whole product, "
            "or `offset`: -1000 for Sentinel-2 of baseline 04.00 or later, and 0 for none.",
            raster.name,
        )
    return raster if bands == raster.bands else replace(raster, bands=bands)


def _names(bands: tuple[Band, ...]) -> str:
    return listing(band.name for band in bands if not band.calibrated)


def _may_hold_offset(raster: Raster, sensor: str) -> bool:
    """Stored values with no stated scale may hold their product's offset, unless many lie well below it."""
    states_scale = any((band.scale, band.offset) != (1, 0) for band in raster.bands)
    if states_scale or sensor not in _USUAL_OFFSETS:
        return False
    values = raster.sample[:, raster.sample.any(axis=0)]
    return bool(values.size) and np.percentile(values, 2, axis=1).min() > 0.8 * _USUAL_OFFSETS[sensor]


def _recognise_sensor(raster: Raster) -> str | None:
    """Tell the sensor from the names of a product's files and bands, if its wavelengths are not stated."""
    labels = [band_label(band) for band in raster.bands]
    if all(band.wavelength_nm for band in raster.bands) or not all(labels):
        return None
    names = [name for path in raster.paths[:1] for name in (path.name, path.parent.name)]
    for sensor, pattern in _FILE_NAMES.items():
        if any(re.match(pattern, name) for name in names):
            return sensor
    return "sentinel-2" if "B8A" in labels else None


def _sensor_bands(raster: Raster, sensor: str) -> tuple[Band, ...]:
    labels = _sensor_labels(raster, sensor)
    centres_nm = [SENSORS[sensor][label] for label in labels]
    listed = listing(centres_nm, len(centres_nm))
    log.info("Wavelengths are those of %s: %s nm. Give `sensor` to change that.", sensor, listed)
    return tuple(
        replace(band, name=label, wavelength_nm=centre_nm, colour=None)
        for band, label, centre_nm in zip(raster.bands, labels, centres_nm, strict=True)
    )


def _colour_bands(raster: Raster) -> tuple[Band, ...]:
    """Give each colour its usual wavelength. An unnamed fourth band after three colours is near infrared."""
    bands = list(raster.bands)
    has_colour = [band.colour is not None for band in bands]
    if has_colour == [True, True, True, False] and bands[3].name == "b4":
        bands[3] = replace(bands[3], name="nir", colour="nir")
    return tuple(
        replace(band, wavelength_nm=band.wavelength_nm or _COLOUR_NM.get(band.colour or "")) for band in bands
    )


def _sensor_labels(raster: Raster, sensor: str) -> list[str]:
    """Say which of the sensor's bands the raster holds: by their names, or else by how many they are."""
    stated = [band_label(band) or "" for band in raster.bands]
    if all(label in SENSORS[sensor] for label in stated) and len(set(stated)) == len(stated):
        return stated

    # Bands may have been picked or dropped. Names such as "b4" still tell their place in the file.
    count_in_file = sum(len(source.bands) for source in raster.sources)
    in_file = _usual_stack(sensor, count_in_file)
    numbers = [band.name[1:] for band in raster.bands]
    if len(in_file) == count_in_file and all(number.isdigit() for number in numbers):
        return [in_file[int(number) - 1] for number in numbers]

    usual = _usual_stack(sensor, len(stated))
    if len(usual) != len(stated):
        raise InputError(
            f"{raster.name}: its {len(stated)} bands do not fit {sensor}. Name them: `bands='B2=1,B3=2'`."
        )
    return usual


def _usual_stack(sensor: str, count: int) -> list[str]:
    """Return the bands that a stack of so many usually holds, or all of the sensor's if none is usual."""
    left_out = _LEFT_OUT.get((sensor, count), ())
    return [label for label in SENSORS[sensor] if label not in left_out]
