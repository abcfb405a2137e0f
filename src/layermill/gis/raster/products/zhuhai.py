"""Zhuhai-1 hyperspectral scenes. Their gains are published apart, so values stay as they are stored."""

import re

from layermill.gis.raster.bands import Band
from layermill.gis.raster.products.members import Member
from layermill.gis.raster.products.scene import Mission, Role, Scene
from layermill.gis.raster.products.sensors import sensor_band

_FILE = re.compile(
    r"(?P<scene>H[A-Z]{2}\d_\d{14}\w*?)_B(?P<number>[0-3]\d)(?P<sensor>_CMOS\d)?\.tiff?", re.IGNORECASE
)


def _sensor(name: str) -> str:
    """Tell the series from a name. Satellites A to D are taken for OHS-2, and others for OHS-3."""
    return "ohs-2" if name[1].upper() <= "D" else "ohs-3"


def _role_of(name: str) -> Role | None:
    parts = _FILE.fullmatch(name)
    if parts is None:
        return None
    number = int(parts["number"])
    return Role(parts["scene"] + (parts["sensor"] or ""), "band", f"B{number}", number)


def _bands_of(scene: Scene, file: Member, count: int) -> list[Band]:
    return [sensor_band(_sensor(scene.name), scene.role(file).label)]


ZHUHAI_1 = Mission("Zhuhai-1", _role_of, _bands_of)
