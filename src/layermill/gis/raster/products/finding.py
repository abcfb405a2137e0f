"""Finding satellite scenes among the files, folders and archives that a user names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from layermill.errors import InputError
from layermill.gis.raster.products.gaofen import GF_2
from layermill.gis.raster.products.landsat import LANDSAT
from layermill.gis.raster.products.members import ARCHIVE_SUFFIXES, Member, members_of
from layermill.gis.raster.products.planetscope import PLANETSCOPE
from layermill.gis.raster.products.scene import Mission, Role, Scene
from layermill.gis.raster.products.sentinel2 import METADATA, SENTINEL_2
from layermill.gis.raster.products.zhuhai import ZHUHAI_1

Part = TypeVar("Part")

MISSIONS = (SENTINEL_2, LANDSAT, PLANETSCOPE, GF_2, ZHUHAI_1)

_RASTER_SUFFIXES = (".tif", ".tiff", ".jp2")
#: A SAFE folder's bands lie four levels down, and unzipping often adds one.
_SAFE_DEPTH = 4


def _recognised(name: str) -> tuple[Mission, Role] | None:
    roles = ((mission, mission.role_of(name)) for mission in MISSIONS)
    return next(((mission, role) for mission, role in roles if role), None)


def is_auxiliary(name: str) -> bool:
    """Tell whether a file's name is that of a product's mask or preview."""
    found = _recognised(name)
    return found is not None and found[1].kind == "auxiliary"


def is_product(path: Path) -> bool:
    """Tell whether a folder or an archive holds just one satellite scene."""
    try:
        return len(scenes_in(path)) == 1
    except InputError:  # a damaged archive is refused if it is opened
        return False


def scenes_in(path: Path) -> list[Scene]:
    """Find the scenes in a folder or an archive.

    Parameters
    ----------
    path : Path
        Any path. A folder's subfolders are searched only if it holds no raster itself.

    Returns
    -------
    list of Scene
        Each with its reflective bands, at their finest resolution.
    """
    if not (path.is_dir() or (path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_file())):
        return []
    members = members_of(path)
    if path.is_dir() and not any(map(_is_raster, members)):
        members = members_of(path, _SAFE_DEPTH + 1)
    rasters = list(filter(_is_raster, members))
    scenes = []
    for (mission, name), roles in _by_scene(rasters).items():
        reflective = [file for file in roles if roles[file].kind == "band"]
        if not reflective:
            continue
        files = sorted(_best_of_each_band(reflective, roles), key=lambda file: roles[file].order)
        others = [
            file for file in rasters if file not in files and (file in roles or not _recognised(file.name))
        ]
        scenes.append(Scene(mission, name, files, _product_files(files[0]), others))
    return scenes


def with_scenes_joined(parts: Sequence[Part]) -> list[Part | Scene]:
    """Replace the files of each scene by the scene, so that they get its metadata and its cloud mask.

    Parameters
    ----------
    parts : sequence of Path or Scene
        What the user named.

    Returns
    -------
    list of Path or Scene
        In the same order. A mask or preview stays a plain file, unless bands of its scene are named too.
    """
    named = [Member(part) for part in parts if isinstance(part, Path)]
    scene_of: dict[object, Scene] = {}
    for (mission, name), roles in _by_scene(named).items():
        bands = [file for file in roles if roles[file].kind != "auxiliary"]
        if not bands:
            continue
        # A pan band is on a grid of its own, so beside the others it is no more than a companion.
        files = _best_of_each_band([file for file in bands if roles[file].kind != "pan"] or bands, roles)
        unused = [file for file in roles if file not in files]
        scene = Scene(mission, name, files, _product_files(files[0]), unused)
        scene_of |= {file.path: scene for file in roles}
    return list(dict.fromkeys(scene_of.get(part, part) for part in parts))


def _is_raster(member: Member) -> bool:
    return member.name.lower().endswith(_RASTER_SUFFIXES)


def _by_scene(members: Sequence[Member]) -> dict[tuple[Mission, str], dict[Member, Role]]:
    scenes: dict[tuple[Mission, str], dict[Member, Role]] = {}
    for member in members:
        if found := _recognised(member.name):
            mission, role = found
            scenes.setdefault((mission, role.scene), {})[member] = role
    return scenes


def _best_of_each_band(files: Sequence[Member], roles: dict[Member, Role]) -> list[Member]:
    best: dict[str, Member] = {}
    for file in sorted(files, key=lambda file: roles[file].rank):
        best.setdefault(roles[file].label, file)
    return [file for file in files if file in best.values()]


def _product_files(file: Member) -> list[Member]:
    """List the files of the SAFE folder that a file lies in, or else those of its own folder."""
    if file.inner:
        safe = re.match(r".*\.SAFE/", file.inner)
        start = safe[0] if safe else ""
        return [member for member in members_of(file.path) if (member.inner or "").startswith(start)]
    path = file.path.absolute()
    granules = next((folder for folder in path.parents[:_SAFE_DEPTH] if folder.name == "GRANULE"), None)
    if granules and any(re.fullmatch(METADATA, entry.name) for entry in granules.parent.iterdir()):
        return members_of(granules.parent, _SAFE_DEPTH)
    return members_of(path.parent)
