"""What a sequence of verdicts on footprints comes to."""

import numpy as np
import shapely

from layermill.workbench.layers.shapes import Shapes


class Review:
    """Verdicts on a model's candidates, by row, and on shapes of the user's `own`: those that were drawn,
    and those that an earlier model found and this one does not."""

    def __init__(self, candidates: Shapes) -> None:
        self._candidates = candidates
        self.verdicts: dict[int, str | None] = {}
        self.own: dict[shapely.Geometry, str] = {}

    def judge(self, shapes: np.ndarray, verdict: str | None) -> None:
        """Each shape names the user's own shape at its middle or, failing that, the candidate there."""
        inside, own = shapely.point_on_surface(shapes), np.array(list(self.own), object)
        on_own, hit = shapely.STRtree(own).query(inside, "intersects")
        for shape in own[np.unique(hit)]:
            del self.own[shape]
        shapes, inside = np.delete(shapes, on_own), np.delete(inside, on_own)
        on_candidates, parts = self._candidates.index.query(inside, "intersects")
        self.verdicts |= dict.fromkeys(self._candidates.owners[parts].tolist(), verdict)
        self.draw(np.append(own[hit], np.delete(shapes, on_candidates)), verdict)

    def draw(self, shapes: np.ndarray, verdict: str | None) -> None:
        if verdict:
            self.own |= dict.fromkeys(shapes, verdict)

    def standing(self) -> np.ndarray:
        """The candidates that have a verdict, or that no shape of the user's own has replaced."""
        shapes = self._candidates.geometries
        replaced = [
            row
            for own in self.own
            for row in self._candidates.touching(own)
            if not self.verdicts.get(row) and (own & shapes[row]).area > min(own.area, shapes[row].area) / 2
        ]
        return np.delete(np.arange(len(shapes)), replaced)
