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
    """The `B7` in names such as `B07` and `HFM2_..._B07_CMOS3`."""
    labels = re.findall(r"(?:^|[_.-])B0*(\d+A?)(?=[_.-]|$)", band.name)
    return f"B{labels[-1]}" if labels else None


def _recognised(raster: Raster) -> str | None:
    if all(band.wavelength_nm for band in raster.bands) or not all(map(band_label, raster.bands)):
        return None
    names = [name for path in raster.paths[:1] for name in (path.name, path.parent.name)]
    by_name = [
        sensor for sensor, start in _FILE_NAMES.items() if any(re.match(start, name) for name in names)
    ]
    return by_name[0] if by_name else "sentinel-2" if "B8A" in map(band_label, raster.bands) else None


def with_wavelengths(raster: Raster, sensor: str | None = None) -> Raster:
    """Give bands their wavelengths, from `sensor`, from a product's names, or from their colours."""
    if sensor is not None and sensor not in SENSORS:
        raise OptionError(f"`sensor` {sensor} is not known. Use one of: {listing(SENSORS)}.")
    if sensor := sensor or _recognised(raster):
        labels = _labels(raster, sensor)
        centres = [SENSORS[sensor][label] for label in labels]
        log.info("Wavelengths are those of %s: %s nm. `sensor` changes that.", sensor, listing(centres, 32))
        named = zip(raster.bands, labels, centres, strict=True)
        return replace(
            raster, bands=tuple(replace(b, name=n, wavelength_nm=nm, colour=None) for b, n, nm in named)
        )
    bands = list(raster.bands)
    if [band.colour is None for band in bands] == [False, False, False, True] and bands[3].name == "b4":
        bands[3] = replace(bands[3], name="nir", colour="nir")
    known = [replace(b, wavelength_nm=b.wavelength_nm or _COLOUR_NM.get(b.colour or "")) for b in bands]
    return raster if tuple(known) == raster.bands else replace(raster, bands=tuple(known))


def _labels(raster: Raster, sensor: str) -> list[str]:
    """Which of the sensor's bands the raster holds: by their names, or else by their number."""
    table, stated = SENSORS[sensor], [band_label(band) or "" for band in raster.bands]
    if all(label in table for label in stated) and len(set(stated)) == len(stated):
        return stated

    def stack(count: int) -> list[str]:
        return [label for label in table if label not in _LEFT_OUT.get((sensor, count), ())]

    # Bands may have been picked or dropped, and still have the numbers that they had in the file.
    in_file, numbers = (
        sum(len(source.bands) for source in raster.sources),
        [band.name[1:] for band in raster.bands],
    )
    if len(whole := stack(in_file)) == in_file and all(map(str.isdigit, numbers)):
        return [whole[int(number) - 1] for number in numbers]
    usual = stack(len(stated))
    if len(usual) != len(stated):
        raise InputError(
            f"{raster.name}: its {len(stated)} bands do not fit {sensor}. Name them, as in `bands` B2=1,B3=2."
        )
    return usual
