"""Sentinel-2 Level 1C and 2A, in the SAFE layout that is used since December 2016."""

import re
from dataclasses import replace
from functools import lru_cache

from layermill.errors import InputError
from layermill.gis.raster.bands import Band
from layermill.gis.raster.products.members import Member
from layermill.gis.raster.products.scene import Mission, Role, Scene
from layermill.gis.raster.products.sensors import SENSORS, sensor_band

METADATA = r"MTD_MSIL(1C|2A)\.xml"

_FILE = re.compile(
    r"(L2A_)?(?P<scene>T\d\d[A-Z]{3}_\d{8}T\d{6})_(?P<layer>B0\d|B1[012]|B8A|[A-Z]{3})(_(?P<metres>\d0)m)?"
    r"\.(jp2|tiff?)",
    re.IGNORECASE,
)
#: The metadata numbers the bands from 0 in this order.
_LABELS = list(SENSORS["sentinel-2"])


def _role_of(name: str) -> Role | None:
    parts = _FILE.fullmatch(name)
    if parts is None:
        return None
    label = parts["layer"].upper().replace("B0", "B")
    if label not in _LABELS:
        return Role(parts["scene"], "auxiliary")
    return Role(parts["scene"], "band", label, _LABELS.index(label), rank=int(parts["metres"] or 0))


def _bands_of(scene: Scene, file: Member, count: int) -> list[Band]:
    band = sensor_band("sentinel-2", scene.role(file).label)
    metadata = scene.find(METADATA)
    if metadata is None:
        # Products have had an offset since baseline 04.00, old scenes were reprocessed with it, and some
        # archives take it off again. So neither the name nor the date tells.
        return [replace(band, scale=1e-4, calibrated=False)]
    quantification, offsets = _calibration(scene, metadata)
    offset = offsets.get(_LABELS.index(band.name), 0.0)
    return [replace(band, scale=1 / quantification, offset=offset / quantification)]


@lru_cache(1)
def _calibration(scene: Scene, metadata: Member) -> tuple[float, dict[int, float]]:
    """Read Q and each band's offset, where reflectance is ``(stored + offset) / Q``."""
    root = metadata.xml()
    names = ("BOA_QUANTIFICATION_VALUE", "L2A_BOA_QUANTIFICATION_VALUE", "QUANTIFICATION_VALUE")
    stated = [element.text for name in names for element in root.iterfind(f".//{{*}}{name}")]
    added = [*root.iterfind(".//{*}BOA_ADD_OFFSET"), *root.iterfind(".//{*}RADIO_ADD_OFFSET")]
    try:
        return float(stated[0] or ""), {int(each.attrib["band_id"]): float(each.text or "") for each in added}
    except (LookupError, ValueError) as error:
        raise InputError(
            f"{metadata.path}: its quantification value or offsets cannot be read. Download it again."
        ) from error


SENTINEL_2 = Mission("Sentinel-2", _role_of, _bands_of)
