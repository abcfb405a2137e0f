"""Made-up seabeds at 1:10,000 in UTM, where 10 m is a millimetre."""

from itertools import pairwise

import geopandas as gpd
import numpy as np
import pytest
import shapely

ORIGIN = np.array([500_000.0, 3_000_000.0])
CRS = "EPSG:32650"


class Seabeds:
    crs, origin = CRS, ORIGIN

    @staticmethod
    def frame(shapes, **columns):
        """A layer from shapes given in metres from the origin."""
        shapes = shapely.transform(np.array(shapes, object), lambda xy: xy + ORIGIN)
        return gpd.GeoDataFrame(columns, geometry=shapes, crs=CRS)

    @staticmethod
    def survey(depth_at, side_m=600, spacing_m=12, seed=0, jitter=0.4):
        """Rows of x, y and depth on a jittered grid."""
        axis = np.arange(0, side_m + 1, spacing_m, dtype=float)
        xy = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
        xy += np.random.default_rng(seed).uniform(-jitter, jitter, xy.shape) * spacing_m
        return np.column_stack([xy + ORIGIN, np.round(depth_at(*xy.T), 2)])

    @staticmethod
    def hills(seed):
        """A random depth function with shoals and deeps of many sizes."""
        rng = np.random.default_rng(seed)
        centres, widths = rng.uniform(0, 600, (25, 2)), np.exp(rng.uniform(np.log(8), np.log(120), 25))
        heights, mean, slope = rng.normal(0, 5, 25), rng.uniform(3, 22), rng.normal(0, 0.015, 2)

        def depth_at(x, y):
            apart = np.hypot(x[:, None] - centres[:, 0], y[:, None] - centres[:, 1])
            return (
                mean
                + slope[0] * (x - 300)
                + slope[1] * (y - 300)
                + np.exp(-((apart / widths) ** 2)) @ heights
            )

        return depth_at

    def harbour(self):
        """Layers of a source chart: a slope from a coast, a closed shoal of 3.2 m, a wreck and a rock."""
        shoal = shapely.Point(450, 300).buffer(12)
        edges = [0, 100, 200, 600]
        areas = [shapely.box(a, 0, b, 600) - shoal for a, b in pairwise(edges)]
        rows = self.survey(lambda x, y: np.interp(x, edges, [0.3, 5, 10, 19]), spacing_m=25)
        xy = rows[:, :2] - ORIGIN
        kept = ((xy > 2) & (xy < 598)).all(axis=1) & (np.hypot(*(xy - [450, 300]).T) > 14)
        kept &= np.abs(xy[:, :1] - [105, 205]).min(axis=1) > 7
        lines = [shapely.LineString([(x, 0), (x, 600)]) for x in (100, 200)]
        return {
            "soundings": self.frame(
                shapely.points([*xy[kept], (450, 300), (455, 304)]),
                depth=[*np.floor(rows[kept, 2] * 10) / 10, 3.2, 4.4],
            ),
            "contours": self.frame([*lines, shoal.boundary], depth=[5, 10, 5]),
            "depth_areas": self.frame([*areas, shoal], min_depth=[0, 5, 10, 0], max_depth=[5, 10, 20, 5]),
            "land": self.frame([shapely.box(-80, 0, 0, 600)]),
            "dangers": self.frame(
                shapely.points([(330, 480), (50, 90)]),
                kind=["wreck", "rock"],
                depth=[8.5, np.nan],
                WATLEV=[3, 4],
            ),
        }


@pytest.fixture(scope="session")
def seabeds():
    return Seabeds()
