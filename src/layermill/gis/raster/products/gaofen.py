"""GF-2 at Level 1A. Its gains are published apart from the product, so values stay as they are stored."""

import re

from layermill.gis.raster.bands import Band
from layermill.gis.raster.products.members import Member
from layermill.gis.raster.products.scene import Mission, Role, Scene
from layermill.gis.raster.products.sensors import named_bands

_FILE = re.compile(r"(?P<scene>GF2_PMS\d_[\w.]+_L1A\d+)-(?P<camera>MSS|PAN)\d\.tiff?", re.IGNORECASE)
#: The middles of 450-520, 520-590, 630-690 and 770-890 nm.
_BANDS_NM = {"blue": 485.0, "green": 555.0, "red": 660.0, "nir": 830.0}


def _role_of(name: str) -> Role | None:
    parts = _FILE.fullmatch(name)
    if parts is None:
        return None
    return (
        Role(parts["scene"], "pan", "pan")
        if parts["camera"].upper() == "PAN"
        else Role(parts["scene"], "band")
    )


def _bands_of(scene: Scene, file: Member, count: int) -> list[Band]:
    return [Band("pan")] if scene.role(file).kind == "pan" else named_bands(_BANDS_NM)


GF_2 = Mission("GF-2", _role_of, _bands_of)
