"""A raster result as an xarray array that rioxarray can place."""

from typing import Any

import numpy as np

from layermill.errors import require_extra
from layermill.gis.files import to_json
from layermill.gis.planes import load
from layermill.gis.raster.geotiff import CLASSES_TAG, RasterLayer


def as_data_array(layer: RasterLayer) -> Any:
    """Load a raster into memory.

    Parameters
    ----------
    layer : RasterLayer
        What a GeoTIFF of it would hold.

    Returns
    -------
    xarray.DataArray
        With the dimensions y and x, after band if there are several. Masked pixels are NaN. A grid that is
        placed by control points or RPCs has no map coordinates.
    """
    require_extra("xarray", "xarray", "to_xarray")
    import xarray

    values = np.stack([load(plane) for plane in layer.bands.values()])
    values = values.astype(np.uint8) if values.dtype == bool else values
    if layer.valid is not None and not (valid := load(layer.valid)).all():
        values = np.where(valid, values.astype(np.float32), np.nan)
    grid = layer.grid
    coordinates: dict[str, Any] = {"band": list(layer.bands)}
    if grid.georeferenced and grid.placement is None:
        transform = grid.transform
        mapping = {"GeoTransform": " ".join(map(str, transform.to_gdal()))}
        coordinates["spatial_ref"] = ((), 0, mapping | ({"crs_wkt": grid.crs.to_wkt()} if grid.crs else {}))
        if transform.is_rectilinear:
            coordinates["x"] = transform.c + transform.a * (np.arange(grid.shape[1]) + 0.5)
            coordinates["y"] = transform.f + transform.e * (np.arange(grid.shape[0]) + 0.5)
    attributes: dict[str, Any] = {} if layer.nodata is None else {"_FillValue": layer.nodata}
    if layer.legend:
        attributes[CLASSES_TAG] = to_json(layer.class_names)
    array = xarray.DataArray(values, coordinates, ("band", "y", "x"), attrs=attributes)
    return array.squeeze("band") if len(values) == 1 else array
