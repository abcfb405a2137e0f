"""`info`: what any file that layermill reads holds."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

import pyproj

from layermill.chart.reading.description import describe_cell, describe_cells, describe_hdf, hdf_kind
from layermill.chart.reading.exchange_sets import Cell, find_cells
from layermill.errors import listing
from layermill.gis.addresses import Url
from layermill.gis.files import PathLike, existing
from layermill.gis.georef.grid import Grid
from layermill.gis.notes import current_notes
from layermill.gis.raster.image import Raster
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import inspect_raster
from layermill.gis.vector.reader import is_vector, layer_names, read_table_points, read_vector
from layermill.gis.vector.tables import is_table
from layermill.gis.verbs import verb
from layermill.learn.modelfile import is_model, load_model


@verb
def info(
    path: PathLike, *, layer: str | None = None, encoding: str | None = None, **reading: Unpack[ReadOptions]
) -> dict[str, Any]:
    """Say what a file holds and how layermill will read it.

    Parameters
    ----------
    path : path
        An image, a folder of band files, S-57 cells, an S-102 file, a vector file, a table or a model.

    Returns
    -------
    dict
        `file`, its `kind` (``'raster'``, ``'vector'``, ``'S-57 cells'``, ``'S-102'`` or ``'model'``) and
        the facts of that kind, such as a raster's size, CRS, pixel size in metres and bands.

    Examples
    --------
    >>> from pathlib import Path
    >>> import layermill
    >>> _ = Path("wells.csv").write_text("x,y,name\\n10,20,north\\n30,40,south\\n")
    >>> facts = layermill.info("wells.csv", crs="EPSG:32650")
    >>> facts["kind"]
    'vector'
    >>> facts["layers"]["wells"]["bounds"]
    [10.0, 20.0, 30.0, 40.0]
    """
    if isinstance(path, Url):
        return {"file": str(path), **_describe_raster(inspect_raster(path, **reading))}
    path = existing(path)
    cells = find_cells(path)
    whole = [cell for cell in cells if isinstance(cell, Cell)]
    if whole and path.suffix[1:].isdigit() and path.is_file():
        facts = _describe_vector(whole[0].file, layer=layer, crs=None, encoding=encoding)
        facts |= describe_cell(whole[0])
    elif whole:
        facts = describe_cells(cells)
    elif kind := hdf_kind(path):
        facts = _describe_raster(inspect_raster(path, **reading)) if kind == "BAG" else {"kind": kind}
        survey = describe_hdf(path, reading.get("crs"))
        facts |= survey | {"crs": facts.get("crs") or _crs_name(survey.get("crs"))}
    elif is_model(path):
        header = asdict(load_model(path)[0])
        facts = {"kind": "model", **{name: value for name, value in header.items() if name != "settings"}}
    elif is_vector(path):
        facts = _describe_vector(path, layer=layer, crs=reading.get("crs"), encoding=encoding)
    else:
        facts = _describe_raster(inspect_raster(path, **reading))
    return {"file": str(path), **facts, **current_notes()}


def _describe_raster(raster: Raster) -> dict[str, Any]:
    usable = raster.without_bad_bands().without_empty_bands()
    gaps = [f"nodata {value:g}" for value in raster.nodata if value is not None]
    if usable.has_data() and (fill := usable.undeclared_fill()) is not None:
        usable = usable.with_nodata(fill)
        gaps = [f"{fill}, though no nodata is declared"]
    gaps += [source.gaps for source in raster.sources if source.gaps]
    if raster.dtype.kind == "f":
        gaps.append("NaN")
    facts = {"kind": "raster", "columns": raster.shape[1], "rows": raster.shape[0], "type": raster.dtype.name}
    facts |= _placement(raster.grid) | {"missing_pixels": list(dict.fromkeys(gaps))}
    if raster.sources[0].colormap:
        facts["palette"] = "read as colours for an image, and as codes for labels"
    if not usable.has_data():
        return facts | {"band_count": 0, "problem": "every pixel is nodata"}
    ranges = zip(usable.bands, usable.sample.min(axis=1), usable.sample.max(axis=1), strict=True)
    bands = [{**vars(band), "sample_min": low, "sample_max": high} for band, low, high in ranges]
    return facts | {
        "band_count": len(bands),
        "dropped_bands": [b.name for b in usable.dropped],
        "bands": bands,
    }


def _placement(grid: Grid) -> dict[str, Any]:
    plain = "transform" if grid.georeferenced else "nothing, so results are in pixels"
    return {
        "crs": _crs_name(grid.crs),
        "placed_by": grid.placement.description if grid.placement else plain,
        "bounds": list(grid.footprint().bounds),
        "pixel_size": list(grid.pixel_sides_m),
        "units": grid.units,
    }


def _crs_name(crs: Any) -> str | None:
    if crs is None:
        return None
    known = pyproj.CRS(crs)
    code = known.to_authority()
    return f"{':'.join(code)} ({known.name})" if code else known.name


def _describe_vector(path: PathLike, *, layer: str | None, crs: Any, encoding: str | None) -> dict[str, Any]:
    one = layer is not None or is_table(path)
    layers = {}
    for name in [layer] if one else [*layer_names(path)]:
        frame = (
            read_table_points(path, crs=crs, encoding=encoding)
            if is_table(path)
            else read_vector(path, layer=name, crs=crs, encoding=encoding)
        )
        fields = frame.drop(columns=frame.geometry.name)
        layers[name or Path(path).stem] = {
            "features": len(frame),
            "geometry": sorted(frame.geom_type.unique()),
            "crs": _crs_name(frame.crs),
            "bounds": frame.total_bounds.tolist() if len(frame) else [],
            "fields": [
                {"name": field, "values": listing(fields[field].dropna().astype(str).str[:24].unique(), 4)}
                for field in fields
            ],
        }
    return {"kind": "vector", "layers": layers}
