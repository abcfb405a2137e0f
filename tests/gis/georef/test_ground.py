import numpy as np
import pyproj
import pytest
import shapely

from layermill import InputError
from layermill.gis.georef.ground import areas_m2, lengths_m, reproject


@pytest.mark.parametrize("crs", [4326, 3857, 2269, 32610])
def test_measures_are_ground_metres_in_any_crs(crs):
    field = shapely.Polygon([(-122, 45), (-121.99, 45), (-121.99, 45.02), (-122, 45.01)])
    area, perimeter = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(field)
    placed = reproject(np.array([field]), 4326, crs)
    assert areas_m2(placed, crs) == pytest.approx([area], rel=1e-4)
    assert lengths_m(shapely.boundary(placed), crs) == pytest.approx([perimeter], rel=1e-5)


def test_a_polar_polygon_has_its_equal_area_size():
    cap = np.array([shapely.box(-3e6, -3e6, 3e6, 3e6)])
    expected = reproject(shapely.segmentize(cap, 1e4), 3413, 6931)[0].area
    assert areas_m2(cap, 3413) == pytest.approx([expected], rel=1e-3)


def test_a_local_grid_cannot_be_reprojected():
    with pytest.raises(InputError, match="'site' cannot be converted"):
        reproject(shapely.Point(0, 0), 'LOCAL_CS["site",UNIT["metre",1]]', 4326)
