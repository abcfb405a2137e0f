"""Landsat 4 to 9, Collection 2, at Level 1 and Level 2."""

import math
import re
from dataclasses import replace
from functools import lru_cache

from layermill.gis.raster.bands import Band
from layermill.gis.raster.products.members import Member
from layermill.gis.raster.products.scene import Mission, Role, Scene
from layermill.gis.raster.products.sensors import sensor_band

_FILE = re.compile(
    r"(?P<scene>L[COTE]0[45789]_L[12][A-Z]{2}_\d{6}_\d{8}_\d{8}_02_(T1|T2|RT))_(?P<layer>\w+)\.tiff?",
    re.IGNORECASE,
)
_BAND = re.compile(r"(S[RT]_)?B(?P<number>\d+)(_VCID_\d)?", re.IGNORECASE)
_PAN_BAND = 8
_THERMAL_BANDS = {"landsat-7": (6,), "landsat-8": (10, 11)}

#: The scale and offset that all of the collection's products share.
_SURFACE_REFLECTANCE = 2.75e-5, -0.2
_SURFACE_TEMPERATURE_K = 0.00341802, 149.0
_OLI_TOP_OF_ATMOSPHERE = 2e-5, -0.1


def _sensor(scene: str) -> str:
    return "landsat-8" if scene[3] in "89" else "landsat-7"


def _role_of(name: str) -> Role | None:
    parts = _FILE.fullmatch(name)
    if parts is None:
        return None
    scene = parts["scene"]
    band = _BAND.fullmatch(parts["layer"])
    if band is None:
        return Role(scene, "auxiliary")
    number = int(band["number"])
    if number in _THERMAL_BANDS[_sensor(scene)]:
        return Role(scene, "thermal", f"B{number}", number)
    return Role(scene, "pan" if number == _PAN_BAND else "band", f"B{number}", number)


def _bands_of(scene: Scene, file: Member, count: int) -> list[Band]:
    role = scene.role(file)
    band = sensor_band(_sensor(scene.name), role.label)
    is_level_2 = scene.name[6] == "2"
    if role.kind == "thermal":
        scale, offset = _SURFACE_TEMPERATURE_K if is_level_2 else (1, 0)
        return [replace(band, scale=scale, offset=offset)]

    # A Level 2 file also lists the factors of Level 1, under the same names.
    group = "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS" if is_level_2 else "LEVEL1_RADIOMETRIC_RESCALING"
    numbers = _metadata(scene)
    keys = [(group, f"REFLECTANCE_{term}_BAND_{role.order}") for term in ("MULT", "ADD")]
    if all(key in numbers for key in keys):
        scale, offset = (numbers[key] for key in keys)
    elif is_level_2:
        scale, offset = _SURFACE_REFLECTANCE
    elif _sensor(scene.name) == "landsat-8":
        scale, offset = _OLI_TOP_OF_ATMOSPHERE
    else:  # the older sensors' factors change from scene to scene
        return [replace(band, calibrated=False)]
    elevation = numbers.get(("IMAGE_ATTRIBUTES", "SUN_ELEVATION"), 90)
    sunlight = math.sin(math.radians(elevation)) if elevation > 0 and not is_level_2 else 1
    return [replace(band, scale=scale / sunlight, offset=offset / sunlight)]


@lru_cache(1)
def _metadata(scene: Scene) -> dict[tuple[str, str], float]:
    """Read the numbers of the scene's MTL file by group and name. Without that file there are none."""
    file = scene.find(rf"{scene.name}_MTL\.txt")
    numbers = {}
    group = ""
    for name, value in re.findall(r"(\w+) = (\S+)", file.content().decode("latin-1") if file else ""):
        if name == "GROUP":
            group = value
        elif re.fullmatch(r"-?\d+\.?\d*(E[+-]?\d+)?", value, re.IGNORECASE):
            numbers[group, name] = float(value)
    return numbers


LANDSAT = Mission("Landsat", _role_of, _bands_of)
