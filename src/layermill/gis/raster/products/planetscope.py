"""PlanetScope scenes of four or eight bands."""

import re
from dataclasses import replace

from layermill.gis.raster.bands import Band
from layermill.gis.raster.products.members import Member
from layermill.gis.raster.products.scene import Mission, Role, Scene
from layermill.gis.raster.products.sensors import named_bands

_FILE = re.compile(
    r"(?P<scene>\d{8}_\d{6}(_\d+)?_[0-9a-f]{4})_[13]B_(?P<asset>(Analytic|Visual|udm)\w*)\.tiff?",
    re.IGNORECASE,
)
_EIGHT_BANDS_NM = {
    "coastal_blue": 443.0,
    "blue": 490.0,
    "green_i": 531.0,
    "green": 565.0,
    "yellow": 610.0,
    "red": 665.0,
    "rededge": 705.0,
    "nir": 865.0,
}
_NAMES = {3: ("red", "green", "blue"), 4: ("blue", "green", "red", "nir"), 8: tuple(_EIGHT_BANDS_NM)}
_REFLECTANCE_SCALE = 1e-4


def _role_of(name: str) -> Role | None:
    parts = _FILE.fullmatch(name)
    if parts is None:
        return None
    words = parts["asset"].lower().split("_")
    if {"udm", "udm2"} & set(words):
        return Role(parts["scene"], "auxiliary")
    # An order may hold one scene as surface reflectance, as radiance and as a picture.
    rank = 0 if "sr" in words else 2 if "visual" in words else 1
    return Role(parts["scene"], "band", rank=rank)


def _bands_of(scene: Scene, file: Member, count: int) -> list[Band]:
    if "visual" in file.name.lower() or count not in _NAMES:
        return []
    bands = named_bands({name: _EIGHT_BANDS_NM[name] for name in _NAMES[count]})
    if {"sr", "toar"} & set(re.split(r"[_.]", file.name.lower())):
        return [replace(band, scale=_REFLECTANCE_SCALE) for band in bands]
    metadata = scene.find(rf"{scene.name}_\w*metadata\w*\.xml")
    factors = metadata.xml().findall(".//{*}reflectanceCoefficient") if metadata else []
    if len(factors) != count:  # radiance, whose indices are not those of reflectance
        return [replace(band, calibrated=False) for band in bands]
    return [replace(band, scale=float(factor.text or 1)) for band, factor in zip(bands, factors, strict=True)]


PLANETSCOPE = Mission("PlanetScope", _role_of, _bands_of)
