from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine


@pytest.fixture(scope="session")
def fields():
    """Thirty-six noisy fields of three classes, with a labelled square in half of them."""
    rng, names = np.random.default_rng(0), np.array(["林地", "water", "<b>=crop"])
    kinds = np.indices((6, 6)).sum(axis=0) % 3
    truth = np.kron(kinds, np.ones((16, 16), int))
    spectra = np.array([[300, 500, 350, 2500], [250, 300, 200, 150], [900, 1000, 1100, 1900]])
    image = (spectra[truth].transpose(2, 0, 1) + rng.normal(0, 40, (4, 96, 96))).clip(1).astype("uint16")
    cells = [(row, column) for row in range(6) for column in range(0, 6, 2)]
    squares = [shapely.box(16 * c + 2, 16 * r + 2, 16 * c + 14, 16 * r + 14) for r, c in cells]
    labels = gpd.GeoDataFrame({"class": [names[kinds[cell]] for cell in cells]}, geometry=squares)
    place = Affine(10, 0, 500_000, 0, -10, 3_000_000)
    placed = labels.set_geometry(labels.affine_transform(place.to_shapely())).set_crs(32650)
    return SimpleNamespace(image=image, names=names[truth], labels=labels, placed=placed)
