"""The bands of the sensors that layermill knows."""

from layermill.gis.raster.bands import Band


def _numbered(*centres_nm: float) -> dict[str, float]:
    return {f"B{number}": centre for number, centre in enumerate(centres_nm, 1)}


# fmt: off
#: Each band's nominal centre in nanometres. The satellites of one series differ from it by a few.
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

_BLUE_GREEN_RED_NIR = {
    "ohs-2": ("B2", "B7", "B13", "B27"),
    "ohs-3": ("B3", "B7", "B13", "B27"),
    "sentinel-2": ("B2", "B3", "B4", "B8"),
    "landsat-7": ("B1", "B2", "B3", "B4"),
    "landsat-8": ("B2", "B3", "B4", "B5"),
}


def sensor_band(sensor: str, label: str) -> Band:
    """Return a satellite's band, such as ``'B4'``, with its wavelength and colour."""
    colours = dict(zip(_BLUE_GREEN_RED_NIR[sensor], ("blue", "green", "red", "nir"), strict=True))
    return Band(label, SENSORS[sensor].get(label), colours.get(label))


def named_bands(centres_nm: dict[str, float]) -> list[Band]:
    """Return bands that are called by their colours."""
    colours = ("blue", "green", "red", "nir")
    return [Band(name, centre, name if name in colours else None) for name, centre in centres_nm.items()]
