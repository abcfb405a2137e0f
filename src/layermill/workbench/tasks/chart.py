"""Chart: choose a scale, and lock soundings and contours."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import shapely

from layermill import chart
from layermill.gis.files import Provenance
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.gis.vector.reader import read_vector
from layermill.workbench.folder import Click
from layermill.workbench.layers import painter
from layermill.workbench.layers.looks import Look, Pen, depth_field
from layermill.workbench.layers.shapes import Features, Shapes
from layermill.workbench.layers.vector_files import VectorLayer
from layermill.workbench.tasks.task import Task, command_line
from layermill.workbench.words import say
from layermill.workbench.workspace import Workspace

if TYPE_CHECKING:
    from layermill.chart.results import Chart

# Unlike the rings of the findings, which are magenta.
_LOCKED = Pen("#00963c", 0, "#00963c", 3, 26, hollow=True)


class ChartTask(Task):
    """A click is `{"lock": WKT}` or `{"unlock": WKT}`, in the CRS of the first source."""

    name = "chart"
    clicks_file = "keep.gpkg"
    layer_opacities = (("Locked", 1.0),)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        assert workspace.frame is not None
        self.frame = workspace.frame
        self.made: Chart | None = None
        self.locks: list[str] = []
        self._made_from: tuple[float, list[str]] | None = None

    @property
    def scale(self) -> float | None:
        """The scale's denominator, once the user has given one."""
        return self.journal.settings.get("scale")

    def set_scale(self, scale: float | None) -> None:
        """Make the chart at this scale."""
        self.set(scale=scale)
        self.catch_up()

    def click(self, x: float, y: float, reach: float) -> None:
        """Unlock what is locked there, or else lock the nearest visible sounding or else contour."""
        place = shapely.Point(x, y)
        locked = self.frame.shapes_to_pixels(shapely.from_wkt(self.locks))
        if len(locked) and (distances := shapely.distance(locked, place)).min() <= reach:
            self.record(unlock=self.locks[distances.argmin()])
            return
        layers = (layer for layer in self.stacked_on(self.workspace.file_layers) if layer.visible)
        found = [each for layer in layers for each in layer.painter.identify(x, y, reach) if each.shape]
        with_depth = [each.shape for each in found if _has_depth(each.attributes) and not each.shape.area]
        if not with_depth:
            self.note = say("Click on a sounding or a contour.")
            return
        nearest = min(with_depth, key=lambda shape: (shape.length > 0, shape.distance(place)))
        self.record(lock=self.frame.shapes_to_world(nearest).wkt)

    def draw_clicks(self) -> None:
        locks: dict[str, None] = {}
        for click in self.clicks:
            if "lock" in click:
                locks[click["lock"]] = None
            else:
                locks.pop(click["unlock"], None)
        self.locks = list(locks)
        shapes = self.frame.shapes_to_pixels(shapely.from_wkt(self.locks))
        look = Look({"locked": _LOCKED}, np.zeros(len(shapes), int))
        self.show("Locked", Features(Shapes(shapes), look) if self.locks else None)

    def _as_layer(self, locks: list[str]) -> gpd.GeoDataFrame:
        return gpd.GeoDataFrame(geometry=shapely.from_wkt(locks), crs=self.frame.crs)

    def clicks_writer(self) -> Callable[[Path], object]:
        layers = {"keep": Layer(self._as_layer(self.locks), kind="Unknown")}
        return lambda path: write_layers(path, layers, Provenance("view"), overwrite=True)

    def edits(self, before: Path, after: Path) -> list[Click]:
        old, new = (
            [shape.wkt for shape in read_vector(path, prefer="keep").geometry] for path in (before, after)
        )
        unlocked = [{"unlock": shape} for shape in old if shape not in new]
        return unlocked + [{"lock": shape} for shape in new if shape not in old]

    def update(self) -> None:
        scale = self.scale
        locks = self.locks
        if scale is None or self._made_from == (scale, locks):
            return
        workspace = self.workspace
        self.made = chart.run(
            workspace.depth_sources,
            scale=scale,
            keep=self._as_layer(locks) if locks else None,
            progress=self.worker.progress,
            **workspace.options.depth_reading,
        )
        self._made_from = scale, locks
        if not self.result_layers:  # the source's figures would be taken for the chart's
            for layer in workspace.file_layers:
                layer.visible = False
        found = VectorLayer.of_result(self.made, workspace.folder / "chart.gpkg")
        self.result_layers = workspace.replace_made(self.name, found, f"1:{scale:,.0f}")

    def stacked_on(self, file_layers: list[painter.Layer]) -> list[painter.Layer]:
        """A source that the user shows again lies over the chart, whose tints would hide it."""
        own = super().stacked_on([])[len(self.result_layers) :]
        return [*self.result_layers, *file_layers, *own]

    def save_result(self, name: str) -> None:
        """Save the chart in the form that the name's extension picks."""
        self.export(name, lambda: self.made)

    def commands(self) -> list[str]:
        if self.scale is None:
            return []
        options = {"scale": f"{self.scale:.0f}", "keep": self.clicks_path if self.locks else None}
        reading = self.workspace.options.depth_reading
        return [
            command_line(
                ["chart", "run"], self.workspace.depth_sources, {**reading, **options, "output": "chart.gpkg"}
            )
        ]


def _has_depth(attributes: Mapping[str, object]) -> bool:
    """Dangers and findings have a depth too, and a `kind`."""
    return depth_field(attributes) is not None and "kind" not in attributes


TASK = ChartTask
