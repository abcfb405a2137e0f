"""`info`: what any file that layermill reads holds."""

from dataclasses import asdict
from typing import Any, Unpack

from layermill.gis.exchange_sets import Cell, find_cells
from layermill.gis.files import PathLike, existing
from layermill.gis.info import describe_cells, describe_raster, describe_vector
from layermill.gis.raster import ReadOptions, inspect_raster
from layermill.gis.vectors import is_vector
from layermill.learn.modelfile import is_model, load_model


def info(
    path: PathLike, *, layer: str | None = None, encoding: str | None = None, **reading: Unpack[ReadOptions]
) -> dict[str, Any]:
    """Describe an image, a folder of bands or S-57 cells, a vector file, a table of points or a model."""
    path = existing(path)
    cells = find_cells(path) if path.is_dir() or path.suffix.lower() == ".zip" else []
    if any(isinstance(cell, Cell) for cell in cells):
        facts = describe_cells(cells)
    elif is_model(path):
        header = asdict(load_model(path)[0])
        facts = {"kind": "model", **{name: value for name, value in header.items() if name != "settings"}}
    elif is_vector(path):
        facts = describe_vector(path, layer=layer, crs=reading.get("crs"), encoding=encoding)
    else:
        facts = describe_raster(inspect_raster(path, **reading))
    return {"file": str(path), **facts}
