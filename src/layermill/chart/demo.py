"""A chart from the bathymetry that comes with matplotlib: Juan de Fuca Strait and the shelf outside it."""

from typing import cast

import geopandas as gpd
import numpy as np
import shapely
from matplotlib.cbook import get_sample_data

from layermill.chart.api import run
from layermill.chart.results import Chart
from layermill.gis.parallel.runner import Progress

_FRAME = (-125.95, 48.05, -123.35, 48.78)


def demo_chart(progress: Progress | None = None) -> Chart:
    """The grid holds heights from sea level, about 2.4 km apart. Its dry cells, rounded off, are the land."""
    with np.load(str(get_sample_data("topobathy.npz", asfileobj=False))) as grid:
        x, y = (axis.ravel() for axis in np.meshgrid(grid["longitude"] - 360.0, grid["latitude"]))
        heights = grid["topo"].ravel()
    near = shapely.contains_xy(shapely.box(*_FRAME).buffer(0.15), x, y)
    nodes = gpd.GeoSeries.from_xy(x[near], y[near], crs=4326).to_crs(32610)
    blocks = nodes[heights[near] >= 0].buffer(2600).union_all().buffer(-1100).simplify(1100)
    land = blocks.buffer(3000).buffer(-3800).buffer(900).simplify(20)
    soundings = gpd.GeoDataFrame({"depth": -heights[near].clip(max=0)}, geometry=nodes)
    made = run(
        {"soundings": soundings.to_crs(4326), "land": gpd.GeoDataFrame(geometry=[land], crs=32610)},
        scale=650_000,
        levels=[20, 50, 100, 200, 500, 1000],
        area=shapely.box(*_FRAME),
        assurance=0.6,
        progress=progress,
    )
    return cast(Chart, made)
