"""Training tiles: written from a sheet's water, corrected by the user, and read for training."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from layermill.errors import InputError, listing
from layermill.gis.files import PathLike, Provenance, check_output, existing, writing
from layermill.gis.ops.rasterize import Rasterized
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.raster.folders import image_files
from layermill.gis.raster.pictures import true_colour
from layermill.gis.raster.reader import open_raster
from layermill.gis.tiles import Window, tiles
from layermill.gis.vector.tables import read_table, write_table
from layermill.water.mask.codes import CODES, COLOURS, LEGEND, open_mask, read_codes
from layermill.water.net.unet import DASHED, MARSH
from layermill.water.prompts.colours import cluster_of
from layermill.water.prompts.edits import Edited, is_wet
from layermill.water.prompts.prompt import OTHER_LABELS, Prompt
from layermill.water.sheet.ink import descreened
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import opened

#: The side of a training tile, and of the network's input, in pixels.
TILE_SIDE = 512
INDEX_FILE = "tiles.csv"
LABELLED_BY = "model-labelled"

_LABEL_OF_ROLE = {"black": "lettering", "brown": "contours", "red": "roads", "purple": "stamps"}
_VALIDATION_SHARE = 0.15
# A tile is written if this share of it is on the map.
_LEAST_MAPPED = 0.1
_SMALLEST_TILE_PX = 64


class Tile(NamedTuple):
    """A window of an image file and of its mask file."""

    image: Path
    mask: Path
    window: Window

    @property
    def sheet(self) -> str:
        """The name of the sheet that it was cut from."""
        return re.sub(r"_r\d+_c\d+$", "", self.image.stem)

    def colours(self) -> tuple[np.ndarray, np.ndarray]:
        """Read its uint8 (3, rows, columns) colours, and which of its pixels are valid."""
        return true_colour(open_raster(self.image)).planes(self.window)


def find_tiles(folder: PathLike) -> list[Tile]:
    """Pair the files of one name in `images/` and `masks/`. Large ones are cut into tiles."""
    folder = existing(folder)
    if not ((folder / "images").is_dir() and (folder / "masks").is_dir()):
        raise InputError(f"{folder}: has no images/ and masks/. Make them with: layermill water label.")
    masks = {mask.stem: mask for mask in image_files(folder / "masks")}
    images = image_files(folder / "images")
    if unpaired := [image.name for image in images if image.stem not in masks]:
        raise InputError(
            f"{folder}: masks/ has nothing for {listing(unpaired)}. Add the masks, or remove the images."
        )
    return [tile for image in images for tile in _tiles_of_pair(image, masks[image.stem])]


def _tiles_of_pair(image: Path, mask: Path) -> list[Tile]:
    height, width = shape = open_raster(image).shape
    if open_mask(mask).shape != shape:
        raise InputError(f"{mask}: is not the size of its image, {width} x {height}. Save it at that size.")
    smallest = min(_SMALLEST_TILE_PX, height, width)
    return [Tile(image, mask, window) for window in tiles(shape, TILE_SIDE) if min(window.shape) >= smallest]


def corrected_tiles(folder: PathLike, tiles: Sequence[Tile]) -> list[Tile]:
    """Return the tiles that are more than `label`'s own answer: painted on, prompted, or from elsewhere."""
    if not (Path(folder) / INDEX_FILE).exists():
        return list(tiles)
    fields = {"corrected": (), "checksum": ()}
    index = read_table(Path(folder) / INDEX_FILE, {"name": ()}, optional=fields).reindex(
        columns=["name", *fields]
    )
    untouched = index[
        index["corrected"].astype(str).str.strip().str.casefold().isin(["no", "n", "false", "0"])
    ]
    written = dict(
        zip(
            untouched["name"].astype(str).str.strip(),
            untouched["checksum"].astype(str).str.strip(),
            strict=True,
        )
    )
    return [tile for tile in tiles if written.get(tile.image.stem) != _checksum(read_codes(tile.mask))]


def _checksum(codes: np.ndarray) -> str:
    """The letter keeps a spreadsheet from reading it as a number."""
    return f"c{zlib.crc32(codes.astype(np.uint8).tobytes()):08x}"


def hold_out(tiles: Sequence[Tile], wet_tiles: list[Tile]) -> tuple[list[Tile], str]:
    """Choose the validation tiles, and say how: whole sheets, or the last rows of the only one."""
    sizes = Counter(tile.sheet for tile in wet_tiles)
    wanted = _VALIDATION_SHARE * len(wet_tiles)
    if len(sizes) == 1:
        count = max(round(wanted), 1)
        return wet_tiles[-count:], "place on the sheet"
    best_fit_first = sorted(sizes, key=lambda sheet: abs(sizes[sheet] - wanted))
    held_out: list[str] = []
    for sheet in best_fit_first[:-1]:
        if sum(sizes[name] for name in held_out) < 0.75 * wanted:
            held_out.append(sheet)
    return [tile for tile in tiles if tile.sheet in held_out], "sheet"


@dataclass(frozen=True)
class LabelledSheet:
    """A sheet with a label for every pixel: its water by kind, and the rest by the colour of its ink."""

    sheet: Sheet
    edited: Edited
    #: As in `Network`.
    bodies: pd.DataFrame
    prompts: Sequence[Prompt]

    def windows(self) -> list[Window]:
        """Cut the whole map into tiles. Those at the edges move in to stay whole."""
        whole = [
            Window(max(tile.bottom - TILE_SIDE, 0), max(tile.right - TILE_SIDE, 0), tile.bottom, tile.right)
            for tile in tiles(self.sheet.grid.shape, TILE_SIDE)
        ]
        mapped = self.sheet.picture.raster.valid
        return sorted({window for window in whole if mapped[window.slices].mean() >= _LEAST_MAPPED}) or whole

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return a window's (rows, columns, 3) colours and its codes."""
        sheet = self.sheet
        rgb, valid = sheet.read(window)
        codes = self._code_of_cluster[sheet.palette.classify(descreened(rgb, sheet.line_width))]
        # Roads and houses share their red; houses are the parts too thick for a line.
        codes[opened(codes == CODES["roads"], round(1.5 * sheet.line_width))] = CODES["settlements"]
        classes = self.edited.classes[window.slices]
        water_codes = np.maximum(self._kinds[window.slices], CODES["channel"])
        codes = np.where(is_wet(classes), water_codes, codes)
        codes[(classes == DASHED) & (codes == CODES["channel"])] = CODES["intermittent"]
        codes[classes == MARSH] = CODES["wetland"]
        codes[~valid] = CODES["ignored"]
        return np.ascontiguousarray(rgb.transpose(1, 2, 0)), codes

    @cached_property
    def _kinds(self) -> Plane:
        codes = self.bodies["kind"].map(CODES).to_numpy(np.uint8)
        return Rasterized(self.sheet.grid.shape, self.bodies["shape"].to_numpy(), codes)

    @cached_property
    def _code_of_cluster(self) -> np.ndarray:
        """Each cluster's code where it is not water: by its colour, or as the prompts name it."""
        palette = self.sheet.palette
        roles = map(palette.role, range(len(palette.shares)))
        labels = np.array([_LABEL_OF_ROLE.get(role, "other") for role in roles], object)
        if palette.shares[labels == "stamps"].sum() > 0.01:  # so much purple is a grid
            labels[labels == "stamps"] = "other"
        for prompt in self.prompts:
            if prompt.label in OTHER_LABELS and (index := cluster_of(prompt, self.sheet)) is not None:
                labels[palette.same_ink(index)] = prompt.label
        return np.array([CODES[label] for label in labels], np.uint8)


def write_tiles(
    labelled: LabelledSheet, name: str, folder: Path, provenance: Provenance, runner: Runner, overwrite: bool
) -> int:
    """Add one sheet's tiles to a folder, and return their number.

    Tiles that exist may hold corrections, so all are checked before any is written.
    """
    if folder.is_file():
        raise InputError(f"{folder}: is a file. Name a folder for the tiles.")
    windows = {f"{name}_r{window.top:05}_c{window.left:05}": window for window in labelled.windows()}
    for tile in windows:
        for part in ("images", "masks"):
            check_output(folder / part / f"{tile}.png", overwrite=overwrite, inputs=provenance.inputs)

    def write(tile: str) -> dict[str, str]:
        rgb, codes = labelled.read(windows[tile])
        _write_png(folder / "images" / f"{tile}.png", Image.fromarray(rgb), provenance)
        _write_png(folder / "masks" / f"{tile}.png", _paletted(codes), provenance)
        corrected = "yes" if labelled.edited.touched[windows[tile].slices].any() else "no"
        return {
            "name": tile,
            "sheet": name,
            "labels": LABELLED_BY,
            "corrected": corrected,
            "checksum": _checksum(codes),
        }

    rows = pd.DataFrame(runner.local.map(write, list(windows), "Writing tiles"))
    if (folder / INDEX_FILE).exists():
        earlier = read_table(folder / INDEX_FILE, {"name": ()})
        rows = pd.concat([earlier, rows]).drop_duplicates("name", keep="last")
    write_table(folder / INDEX_FILE, rows, provenance, overwrite=True)
    return len(windows)


def _paletted(codes: np.ndarray) -> Image.Image:
    palette = np.zeros((256, 3), np.uint8)
    palette[list(LEGEND)] = COLOURS
    image = Image.fromarray(codes.astype(np.uint8))
    image.putpalette(palette.tobytes())
    return image


def _write_png(path: Path, image: Image.Image, provenance: Provenance) -> None:
    tags = PngInfo()
    for key, value in (provenance.tags() | {"LAYERMILL_LABELS": LABELLED_BY}).items():
        tags.add_text(key, value)
    with writing(path, provenance, overwrite=True) as draft:
        image.save(draft, pnginfo=tags, compress_level=2)
