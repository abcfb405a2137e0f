"""Wavelengths for sensors whose files do not state them."""

import logging
import re
from dataclasses import replace

from layermill.errors import InputError, OptionError, listing
from layermill.gis.raster.bands import Band
from layermill.gis.raster.reader import Raster

log = logging.getLogger(__name__)


def _numbered(*centres_nm: float) -> dict[str, float]:
    return {f"B{number}": centre for number, centre in enumerate(centres_nm, 1)}


# fmt: off
#: Each band's centre in nanometres.
SENSORS = {
    "ohs-2": _numbered(466, 480, 500, 520, 536, 550, 566, 580, 596, 610, 626, 640, 656, 670, 686, 700,
                       716, 730, 746, 760, 776, 790, 806, 820, 836, 850, 866, 880, 896, 910, 926, 940),
    "ohs-3": _numbered(443, 466, 490, 500, 510, 531, 550, 560, 580, 596, 620, 640, 665, 670, 686, 700,
                       709, 730, 746, 760, 776, 780, 806, 820, 833, 850, 865, 880, 896, 910, 926, 940),
    "sentinel-2": _numbered(443, 490, 560, 665, 705, 740, 783, 842)
                  | {"B8A": 865, "B9": 945, "B10": 1375, "B11": 1610, "B12": 2190},
    "landsat-7": _numbered(485, 560, 660, 835, 1650, 11450, 2220),
    "landsat-8": _numbered(443, 482, 561, 655, 865, 1609, 2201, 590, 1373, 10895, 12005),
    "rgbn": _numbered(650, 555, 480, 840),
    "bgrn": _numbered(480, 555, 650, 840),
}
# fmt: on

_COLOUR_NM = {"red": 650.0, "green": 555.0, "blue": 480.0, "nir": 840.0}
# Stacks that leave bands out, by their number of bands.
_LEFT_OUT = {
    ("sentinel-2", 12): ("B10",),
    ("sentinel-2", 10): ("B1", "B9", "B10"),
    ("landsat-7", 6): ("B6",),
    ("landsat-7", 5): ("B6", "B7"),
    ("landsat-8", 7): ("B8", "B9", "B10", "B11"),
}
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


def with_wavelengths(raster: Raster, sensor: str | None = None) -> Raster:
    """Give an image's bands their wavelengths.

    Parameters
    ----------
    raster : Raster
        The image.
    sensor : str, optional
        A key of `SENSORS`. Without it, wavelengths come from the file, from a product's file names, or
        from the bands' colours.

    Returns
    -------
    Raster
        The same pixels. A band has no wavelength if nothing tells it.
    """
    if sensor is not None and sensor not in SENSORS:
        raise OptionError(f"`sensor='{sensor}'` is not known. Use one of: {listing(SENSORS)}.")
    sensor = sensor or _recognise_sensor(raster)
    bands = _sensor_bands(raster, sensor) if sensor else _colour_bands(raster)
    return raster if bands == raster.bands else replace(raster, bands=bands)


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
