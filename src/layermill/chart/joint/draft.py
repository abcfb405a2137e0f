"""From seabed to chart: contours, then soundings, then both together, and last the vetoes."""

from dataclasses import replace

import numpy as np
import shapely

from layermill.chart.contours.channels import DEEPEST_CHANNEL_M, reopen_channels
from layermill.chart.contours.depth_areas import DepthAreas, build_depth_areas
from layermill.chart.contours.envelopes import Envelopes, generalise_bands
from layermill.chart.contours.generalisation import Generalisation, vertex_budget
from layermill.chart.contours.locks import Locks
from layermill.chart.hazards.coast import grow_land
from layermill.chart.hazards.crowds import generalise_dangers, giving_way
from layermill.chart.joint.actions import Policy, optimise
from layermill.chart.joint.bends import EditableContours
from layermill.chart.render import labels
from layermill.chart.soundings.annealing import Annealing
from layermill.chart.soundings.candidates import Constraints, Soundings, faces_of
from layermill.chart.soundings.repair import repair, without_heaps
from layermill.chart.soundings.selection import SHOAL_SPACING_MM, Selection
from layermill.chart.source.depths import TOLERANCE_M, band_of_sounding, round_shoal
from layermill.chart.source.features import Features, layer, shapes_of
from layermill.chart.source.geometry import (
    inner_points,
    linework,
    parts_of,
    polygon_at,
    union,
)
from layermill.chart.source.seabed import Seabed
from layermill.gis.parallel.pool import parallel_calls
from layermill.gis.parallel.runner import Runner

ASSURANCE = 0.95

_SPARED_MM = 0.15
_ATTEMPTS = 6
_LEAST_KEPT = 0.9  # a repair that keeps a smaller share of the soundings has left blanks


class Draft:
    """A chart in the making. It starts with safe contours and the soundings that must be shown."""

    def __init__(
        self, seabed: Seabed, locks: Locks, runner: Runner, attempt: int = 0, *, smooth: bool = False
    ) -> None:
        """After the first `attempt`, the lines are a little coarser and snapped, which removes slivers."""
        self.source = seabed
        self.seabed = seabed = _with_hazards_generalised(seabed)
        self.locks = locks
        self.snapped = attempt > 0
        forced = [*locks.soundings, *seabed.silted]
        self.soundings = Soundings.of(seabed, forced)
        self.forced = np.flatnonzero(np.isin(self.soundings.source, forced))
        parameters = Generalisation.for_seabed(seabed).coarser(0.1 * attempt)
        parameters = parameters.smoother() if smooth else parameters
        budget = np.inf if smooth else vertex_budget(seabed)
        for _ in range(_ATTEMPTS):
            self._generalise(parameters, runner)
            excess = shapely.get_num_coordinates(self.constraints.lines).sum() / budget
            if excess <= 1:
                break
            parameters = parameters.coarser_for(excess)
        self._make_room_among_dangers(self.required)

    def _make_room_among_dangers(self, shown: np.ndarray) -> bool:
        """Let each danger whose depth would overprint one of these soundings give way. Tells if any did."""
        features = self.seabed.features
        outlines = labels.outlines_of(self.soundings.xy[shown], self.soundings.depth[shown])
        dangers = giving_way(features.dangers, outlines)
        if dangers is features.dangers:
            return False
        self.seabed = replace(self.seabed, features=replace(features, dangers=dangers))
        self.soundings = replace(self.soundings, seabed=self.seabed)
        self._locate()
        return True

    def _generalise(self, parameters: Generalisation, runner: Runner) -> None:
        """Build the depth areas, so that each sounding that must be shown lies in its own band."""
        bands = generalise_bands(self.seabed, parameters, runner)
        blocking_bands = int(np.count_nonzero(self.seabed.levels <= DEEPEST_CHANNEL_M))
        envelopes = reopen_channels(bands, self.seabed.water, blocking_bands)
        self.locks.impose(envelopes)
        spared = self.forced
        for attempt in range(2 * len(self.seabed.levels)):
            protected = np.append(shapely.points(self.soundings.xy[spared]), self.locks.lines)
            self.areas = build_depth_areas(
                self.seabed, envelopes, protected, parameters.smallest_deep_mm2, snapped=self.snapped
            )
            swallowed = np.setdiff1d(self._locate(), spared if attempt else ())
            if not len(swallowed):
                break
            _spare(self.soundings, swallowed, envelopes)
            spared = np.union1d(spared, swallowed)

    def _locate(self) -> np.ndarray:
        """Look up every sounding's area. Returns those that should be shown, but would contradict it."""
        face = faces_of(self.soundings, self.areas)
        self.constraints = Constraints.of(self.soundings, self.areas, face)
        wanted = np.union1d(self.forced, least_depths(self.soundings, self.areas, face, self.constraints))
        self.required = np.union1d(self.forced, wanted[self.constraints.agrees[wanted]])
        return wanted[~self.constraints.agrees[wanted]]

    def base_selection(self, spacing_mm: float = SHOAL_SPACING_MM) -> Selection:
        """Select from shoal to deep at this spacing, repair that, and add what earns a reward."""
        shoalest = self.constraints.shoalest(self.required, spacing_mm)
        selection = repair(self.constraints, self.required, shoalest, thorough=False)
        selection.add_best()
        return selection

    def editable_contours(self) -> EditableContours:
        """The contours, fixed only near the water's edge, a locked line or a required sounding."""
        spots = shapely.buffer(shapely.points(self.soundings.xy[self.required]), 0.01, quad_segs=1)
        return EditableContours(
            self.constraints.lines, linework([self.seabed.water, *self.locks.lines, *spots])
        )

    def select(self, policy: Policy | None, assurance: float, runner: Runner) -> np.ndarray:
        """Select soundings. Whatever `policy` does, they are repaired against the vetoes afterwards."""
        runner.report("Selecting soundings", 0.0)
        selection = self.base_selection()
        chosen = selection.chosen
        if policy is not None:
            runner.report("Selecting soundings", 0.3)
            contours = self.editable_contours()
            chosen = optimise(selection, self.required, contours, policy)
            if not contours.alive.all():
                self.areas = self.areas.without_vertices(contours.xy[~contours.alive])
                self._locate()
        runner.report("Selecting soundings", 0.7)
        if len(self.constraints.candidates[0]):
            chosen = self._annealed(chosen, assurance)
        selection = self._repaired(chosen)
        if self._make_room_among_dangers(selection.chosen):
            selection = self._repaired(selection.chosen)
        selection = without_heaps(selection, self.required)
        if len(selection.chosen) < _LEAST_KEPT * len(chosen):
            selection.add_best()
        selection.fill_blanks()
        return selection.chosen

    def _annealed(self, chosen: np.ndarray, assurance: float) -> np.ndarray:
        """Arrange soundings on the probes, and then mend what fails among all the source's."""
        rough = repair(self.constraints, self.required, chosen, thorough=False)
        chosen = Annealing(rough, self.required).arrange(assurance)
        return Annealing(Selection(self.constraints, chosen), self.required).mend()

    def also_showing(self, chosen: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """A repaired selection that also has these soundings, given by their positions in the seabed."""
        self.required = np.union1d(self.required, np.flatnonzero(np.isin(self.soundings.source, sources)))
        return self._repaired(chosen).chosen

    def _repaired(self, chosen: np.ndarray) -> Selection:
        """Repair a selection against every source sounding. Those that a test has forced in stay."""
        forced = np.union1d(self.required, chosen[~self.constraints.legible(chosen)])
        return repair(self.constraints, forced, chosen)

    def features(self, chosen: np.ndarray) -> Features:
        """The chart, on the sheet."""
        source = self.seabed.features
        lines, depth = self.areas.contours
        shown = source.take_soundings(np.sort(self.soundings.source[chosen]))
        return replace(
            shown,
            depth=round_shoal(shown.depth),
            contours=layer(lines, depth=depth),
            areas=layer(self.areas.faces, min_depth=self.areas.min_depth, max_depth=self.areas.max_depth),
            crs=self.seabed.sheet.crs,
            scale=self.seabed.sheet.scale,
        )


def _with_hazards_generalised(seabed: Seabed) -> Seabed:
    """Return the seabed with the coast and the dangers as they will be charted."""
    (land, water), dangers = parallel_calls(
        lambda: grow_land(seabed.land, seabed.water), lambda: generalise_dangers(seabed.features.dangers)
    )
    features = replace(seabed.features, land=layer(parts_of(land)), dangers=dangers)
    return replace(seabed, features=features, water=water)


def least_depths(
    soundings: Soundings, areas: DepthAreas, face: np.ndarray, constraints: Constraints
) -> np.ndarray:
    """Return each closed shoal's least sounding, and of equals a legible one.

    None is needed where a danger is as shoal, nor an illegible one where the shoal has a shoaler area.
    """
    levels = soundings.seabed.levels
    dangers = soundings.seabed.features.dangers.dropna(subset="depth")
    least = np.full(len(areas.faces) + 1, np.inf)
    np.minimum.at(least, face, soundings.depth)
    rivals = np.flatnonzero((soundings.depth == least[face]) & (face >= 0))
    is_legible = constraints.legible(rivals)
    order = np.lexsort([~is_legible, ~constraints.agrees[rivals], soundings.depth[rivals]])
    rivals = rivals[order]
    is_legible = is_legible[order]
    danger_face = polygon_at(areas.faces, inner_points(shapes_of(dangers)))
    required = np.empty(0, int)
    for band in range(min(areas.band.max(), len(levels))):
        shoal = np.append(areas.closed_shoals(band), -1)
        shown = np.full(len(shoal), np.inf)
        np.minimum.at(shown, shoal[danger_face], round_shoal(dangers["depth"]))
        np.minimum.at(shown, shoal[face[required]], soundings.depth[required])
        found, first = np.unique(shoal[face[rivals]], return_index=True)
        depth = soundings.depth[rivals[first]]
        needed = (found >= 0) & (depth < shown[found] - TOLERANCE_M) & (depth < levels[band] + TOLERANCE_M)
        shoalest_area = np.full(len(shoal), np.inf)
        np.minimum.at(shoalest_area, shoal[:-1], areas.max_depth)
        needed &= is_legible[first] | (depth < shoalest_area[found] + TOLERANCE_M)
        required = np.append(required, rivals[first[needed]])
    return required


def _spare(soundings: Soundings, points: np.ndarray, envelopes: Envelopes) -> None:
    """Open a notch in the shoaler bands to each point, so that it lies in its own."""
    bands = band_of_sounding(soundings.depth[points], soundings.seabed.levels)
    for band in np.unique(bands):
        shoaler = union(envelopes.generalised[:band])
        places = shapely.points(soundings.xy[points[bands == band]])
        places = places[shapely.intersects(shoaler, places)]
        notches = shapely.shortest_line(linework(shoaler), places)
        envelopes.clear(union(shapely.buffer(notches, _SPARED_MM, quad_segs=2)), band)
        if band < len(envelopes.generalised):
            discs = shapely.buffer(places, _SPARED_MM, quad_segs=2)
            envelopes.generalised[band] = union([envelopes.generalised[band], *discs])
