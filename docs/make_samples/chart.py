"""Make the chart sample from the bathymetry that comes with matplotlib, and make up a newer survey."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib.cbook import get_sample_data
from scipy.interpolate import LinearNDInterpolator

from docs.make_samples import SAMPLES

FOLDER = SAMPLES / "chart"
FRAME = shapely.box(-125.95, 48.05, -123.35, 48.78)
BANK = (-124.22, 48.335)
BANK_DEPTH_M = 14


def strait() -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
    """The grid holds heights from sea level, about 2.4 km apart. Its dry cells, rounded off, are the land."""
    with np.load(str(get_sample_data("topobathy.npz", asfileobj=False))) as grid:
        x, y = (axis.ravel() for axis in np.meshgrid(grid["longitude"] - 360.0, grid["latitude"]))
        heights = grid["topo"].ravel()
    near = shapely.contains_xy(FRAME.buffer(0.15), x, y)
    nodes = gpd.GeoSeries.from_xy(x[near], y[near], crs=4326)
    dry = nodes[heights[near] >= 0].to_crs(32610)
    blocks = dry.buffer(2600).union_all().buffer(-1100).simplify(1100)
    land = blocks.buffer(3000).buffer(-3800).buffer(900).simplify(20)
    soundings = gpd.GeoDataFrame({"depth": -heights[near].clip(max=0)}, geometry=nodes)
    soundings = soundings[soundings.within(FRAME)]
    return soundings, gpd.GeoDataFrame(geometry=[land], crs=32610).to_crs(4326).clip(soundings.total_bounds)


def new_survey(soundings: gpd.GeoDataFrame) -> pd.DataFrame:
    """The same seabed, sounded more densely, with a bank that is not there."""
    east, north = (axis.ravel() for axis in np.meshgrid(np.linspace(-1, 1, 25), np.linspace(-1, 1, 13)))
    lon = BANK[0] + 0.14 * east
    lat = BANK[1] + 0.035 * north - 0.04 * east
    seabed = LinearNDInterpolator(soundings.get_coordinates(), soundings["depth"])(lon, lat)
    bank = np.exp(-((east / 0.35) ** 2) - (north / 0.55) ** 2)
    depth = seabed + bank * (BANK_DEPTH_M - seabed)
    return pd.DataFrame({"lon": lon.round(5), "lat": lat.round(5), "depth": depth.round(1)})


if __name__ == "__main__":
    soundings, land = strait()
    (FOLDER / "strait.gpkg").unlink(missing_ok=True)
    for name, layer in {"soundings": soundings, "land": land}.items():
        layer.to_file(FOLDER / "strait.gpkg", layer=name, VERSION="1.3", SPATIAL_INDEX=False)
    new_survey(soundings).to_csv(FOLDER / "new_survey.csv", index=False)
