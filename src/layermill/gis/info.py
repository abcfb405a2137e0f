"""What a raster or a vector file holds, and how it will be read."""

from pathlib import Path
from typing import Any

import pyproj

from layermill.errors import listing
from layermill.gis.files import PathLike
from layermill.gis.grid import Grid
from layermill.gis.raster import Raster
from layermill.gis.tables import is_table
from layermill.gis.vectors import layer_names, read_vector


def describe_raster(raster: Raster) -> dict[str, Any]:
    usable = raster.without_empty_bands()
    gaps = [f"nodata {value:g}" for value in raster.nodata if value is not None]
    if usable.has_data() and (fill := usable.undeclared_fill()) is not None:
        usable, gaps = usable.with_nodata(fill), [f"{fill}, though no nodata is declared"]
    gaps += [source.gaps for source in raster.sources if source.gaps] + ["NaN"] * (raster.dtype.kind == "f")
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


def describe_vector(path: PathLike, *, layer: str | None, crs: Any, encoding: str | None) -> dict[str, Any]:
    one = layer is not None or is_table(path)
    layers = {}
    for name in [layer] if one else [*layer_names(path)]:
        frame = read_vector(path, layer=name, crs=crs, encoding=encoding)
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
