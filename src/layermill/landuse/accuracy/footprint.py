"""Where a model's labels lay, so that a score on the same labels is recognised under any file name."""

from typing import Any, TypedDict

import numpy as np
import shapely

from layermill.gis.georef.grid import Grid
from layermill.gis.planes import Plane, values_at
from layermill.landuse.classify.samples import Samples

_PROBES = 20
# Without a map, another image's labels also lie on the same pixels, and some agree by chance.
_LEAST_AGREEMENT_UNPLACED = 0.9


class Footprint(TypedDict):
    """A few training pixels as [x, y, class] in `crs`, and the area of all of them."""

    crs: str | None
    points: list[list[Any]]
    area_m2: float


def footprint_of(samples: Samples, grid: Grid) -> Footprint:
    """Pick pixels that are spread evenly through the labelled area."""
    passed = np.cumsum(samples.weights)
    picked = np.searchsorted(passed, (np.arange(_PROBES) + 0.5) / _PROBES * passed[-1])
    xy = grid.to_world(np.column_stack([samples.columns[picked], samples.rows[picked]]) + 0.5)
    names = [samples.classes[index].name for index in samples.class_indices[picked]]
    return Footprint(
        crs=grid.crs.to_string() if grid.crs else None,
        points=[[*position, name] for position, name in zip(xy.round(7).tolist(), names, strict=True)],
        area_m2=round(samples.counts["pixels"] * grid.resolution_m**2, 3),
    )


def training_share(
    footprint: Footprint, truth: Plane, grid: Grid, classes: tuple[str, ...], truth_pixels: int
) -> float:
    """Estimate the share of the truth that the model learned from.

    Parameters
    ----------
    footprint : Footprint
        Where the training labels lay.
    truth : Plane
        1 for ``classes[0]``, 2 for ``classes[1]`` and so on, on `grid`.
    truth_pixels : int
        How many of its pixels are scored.

    Returns
    -------
    float
        From 0 to 1.
    """
    points = shapely.points([point[:2] for point in footprint["points"]])
    xy = shapely.get_coordinates(grid.shapes_to_pixels(points, footprint["crs"]))
    inside = ((xy >= 0) & (xy < grid.shape[::-1])).all(axis=1)
    if not inside.any():
        return 0.0
    columns, rows = xy[inside].astype(int).T
    found = np.array(["", *classes])[values_at(truth, rows, columns)]
    trained = np.array([point[2] for point in footprint["points"]])[inside]
    if footprint["crs"]:
        reused = np.sum(found != "") / len(points)
    else:
        agreement = np.sum(found == trained) / len(points)
        reused = agreement if agreement >= _LEAST_AGREEMENT_UNPLACED else 0.0
    return min(float(reused * footprint["area_m2"] / (truth_pixels * grid.resolution_m**2)), 1.0)
