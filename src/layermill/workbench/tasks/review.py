"""One queue for building changes, chart findings and the points of an accuracy sample."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill import landuse
from layermill.errors import InputError
from layermill.gis.files import Provenance
from layermill.gis.georef.grid import Grid
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.gis.vector.reader import layer_names, read_vector, shapes_on_grid
from layermill.workbench.folder import Click
from layermill.workbench.layers import painter
from layermill.workbench.layers.rasters import Picture
from layermill.workbench.layers.vector_files import VectorLayer
from layermill.workbench.tasks.task import Task, command_line
from layermill.workbench.words import say
from layermill.workbench.workspace import Workspace

VERDICTS = ("confirmed", "rejected", "unsure")
#: The filter for what has no verdict yet.
OPEN = "not yet judged"

#: These would tell the interpreter what the map says.
_MAP_FIELDS = ["stratum", "stratum_m2", "weight"]
_KIND_FIELDS = {"changes": "change", "findings": "kind"}
_NO_CHANGE = ("unchanged", "persisted")
_KEYS = {"ArrowRight": 1, "ArrowDown": 1, "ArrowLeft": -1, "ArrowUp": -1}


@dataclass(frozen=True, eq=False)
class Queue:
    """A layer's features in the order of review, which is the layer's own but for broken vetoes."""

    layer: VectorLayer
    frame: Grid

    @property
    def is_sample(self) -> bool:
        """Whether a verdict is a class."""
        return self.layer.queue == "sample"

    @property
    def field(self) -> str:
        """The field that holds the verdicts."""
        return "class" if self.is_sample else "verdict"

    @cached_property
    def features(self) -> gpd.GeoDataFrame:
        """The features, each with a `key` that outlasts their order."""
        features = self.layer.features.reset_index(drop=True)
        if self.layer.queue == "changes":
            features = features[~features["change"].isin(_NO_CHANGE)].reset_index(drop=True)
        if "veto" in features:
            features = features.sort_values("veto", ascending=False, kind="stable", ignore_index=True)
        kinds = features[_KIND_FIELDS.get(str(self.layer.queue), "stratum")].astype(str)
        marks = zip(features.geometry.to_wkb(), kinds, strict=True)
        return features.assign(
            key=[hashlib.sha256(wkb + kind.encode()).hexdigest()[:16] for wkb, kind in marks]
        )

    @cached_property
    def kinds(self) -> np.ndarray:
        """What each feature is, for the list and its filter."""
        if self.is_sample:
            return np.full(len(self.features), "point", object)
        return self.features[_KIND_FIELDS[str(self.layer.queue)]].astype(str).to_numpy(object)

    @cached_property
    def shapes(self) -> np.ndarray:
        """The features in the frame's pixels."""
        return shapes_on_grid(self.features, self.frame)

    @cached_property
    def own_verdicts(self) -> dict[str, str]:
        """The verdicts that the file came with."""
        return _verdicts_in(self.features, self.field)


class ReviewTask(Task):
    """A click is `{"key": key, "verdict": text or None}`."""

    name = "review"
    clicks_file = "verdicts.gpkg"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.filter: str | None = None
        self.position: int | None = None
        self.areas: list[dict[str, Any]] | str = ""
        self._chosen = 0
        self._given: dict[str, str | None] = {}
        self._queues: dict[VectorLayer, Queue] = {}

    @property
    def queues(self) -> list[Queue]:
        """One for each layer that can be reviewed. Another tab may make more."""
        frame = self.workspace.frame
        assert frame is not None
        layers = (layer for layer in self.workspace.vectors if layer.queue)
        self._queues = {layer: self._queues.get(layer) or Queue(layer, frame) for layer in layers}
        return list(self._queues.values())

    @property
    def queue(self) -> Queue | None:
        """The one in hand."""
        queues = self.queues
        return queues[self._chosen % len(queues)] if queues else None

    def choose_queue(self, number: int) -> None:
        """Take up another of `queues`."""
        self._chosen = number
        self.filter = None
        self.position = None
        self.catch_up()

    def verdicts(self, queue: Queue) -> list[str | None]:
        """Return each feature's verdict."""
        known = queue.own_verdicts | self._given
        return [known.get(key) for key in queue.features["key"]]

    @property
    def rows(self) -> list[int]:
        """The features that pass the filter."""
        if (queue := self.queue) is None:
            return []
        if self.filter == OPEN:
            return [row for row, verdict in enumerate(self.verdicts(queue)) if verdict is None]
        return np.flatnonzero((queue.kinds == self.filter) | (self.filter is None)).tolist()

    @property
    def present(self) -> int | None:
        """The feature in hand."""
        queue = self.queue
        return self.position if queue and (self.position or 0) < len(queue.features) else None

    @property
    def choices(self) -> list[str]:
        """The verdicts on offer: for a sample, the map's classes and any that were typed."""
        queue = self.queue
        if queue is None or not queue.is_sample:
            return list(VERDICTS)
        return sorted({*queue.features["stratum"].astype(str), *filter(None, self.verdicts(queue))})

    @property
    def hides_the_map(self) -> bool:
        """Whether the map's class must not be seen, because the point in hand has no verdict."""
        queue = self.queue
        return bool(
            queue and queue.is_sample and (self.present is None or not self.verdicts(queue)[self.present])
        )

    @property
    def attributes(self) -> dict[str, Any]:
        """The fields of the feature in hand that may be seen."""
        if (queue := self.queue) is None or self.present is None:
            return {}
        hidden = [
            "key",
            queue.features.geometry.name,
            queue.field,
            *(_MAP_FIELDS if self.hides_the_map else ()),
        ]
        return queue.features.iloc[self.present].drop(hidden, errors="ignore").to_dict()

    @property
    def highlights(self) -> list[Any]:
        return [] if self.queue is None or self.present is None else [self.queue.shapes[self.present]]

    def stacked_on(self, file_layers: list[painter.Layer]) -> list[painter.Layer]:
        layers = [*file_layers, *(layer for made in self.workspace.made_layers.values() for layer in made)]
        return [layer for layer in layers if isinstance(layer.painter, Picture) or not self.hides_the_map]

    def go(self, row: int) -> None:
        """Take up a feature."""
        self.position = row

    def step(self, direction: int) -> None:
        """Go to the next feature that passes the filter, or with -1 to the one before."""
        if rows := self.rows[::direction]:
            beyond = (row for row in rows if self.present is None or (row - self.present) * direction > 0)
            self.position = next(beyond, rows[0])

    def judge(self, verdict: str | None) -> None:
        """Give the feature in hand a verdict, and go on. A class in another letter case is the same class."""
        if (queue := self.queue) is None or self.present is None:
            return
        spellings = {choice.casefold(): choice for choice in self.choices}
        verdict = spellings.get(verdict.strip().casefold(), verdict.strip()) or None if verdict else None
        self.record(key=queue.features["key"][self.present], verdict=verdict)
        if verdict:
            self.step(1)

    def key(self, name: str) -> None:
        if name in _KEYS:
            self.step(_KEYS[name])
        elif name.isdecimal() and 0 < int(name) <= len(self.choices):
            self.judge(self.choices[int(name) - 1])

    def click(self, x: float, y: float, reach: float) -> None:
        if (queue := self.queue) and (rows := self.rows):
            distances = np.nan_to_num(shapely.distance(queue.shapes[rows], shapely.Point(x, y)), nan=np.inf)
            if distances.min() <= 2 * reach:
                self.go(rows[distances.argmin()])

    def draw_clicks(self) -> None:
        self._given = {click["key"]: click["verdict"] for click in self.clicks}

    def _judged(self, queue: Queue) -> gpd.GeoDataFrame:
        return queue.features.assign(**{queue.field: pd.array(self.verdicts(queue), "string")})

    def clicks_writer(self) -> Callable[[Path], object]:
        layers: dict[str, Layer] = {}
        for queue in self.queues:
            name = queue.layer.name
            name = f"{queue.layer.path.stem}_{name}" if name in layers else name
            layers[name] = Layer(self._judged(queue), queue.layer.style, "Unknown")
        return partial(write_layers, layers=layers, provenance=Provenance("view"), overwrite=True)

    def edits(self, before: Path, after: Path) -> list[Click]:
        old, new = _saved_verdicts(before), _saved_verdicts(after)
        return [{"key": key, "verdict": new.get(key)} for key in old | new if old.get(key) != new.get(key)]

    @property
    def _sampled_map(self) -> Path | None:
        maps = [file.paths[0] for file in self.workspace.class_rasters]
        maps += [layer.path for layer in self.workspace.vectors if layer.name in ("landuse", "change")]
        return maps[0] if maps else None

    def follow_up(self) -> None:
        """Estimate a sample's areas, or say why that cannot be done yet."""
        queue = self.queue
        if queue is None or not queue.is_sample:
            self.areas = ""
        elif self._sampled_map is None:
            self.areas = say("Open the sampled map too, to see the adjusted areas.")
        else:
            points = self._judged(queue).dropna(subset="class")
            try:
                self.areas = landuse.score(self._sampled_map, truth=points).summary()["areas"]
            except InputError:
                self.areas = say("The adjusted areas appear once each of the map's classes has two verdicts.")

    def commands(self) -> list[str]:
        if not (self.queue and self.queue.is_sample and self._sampled_map):
            return []
        options = {"truth": self.clicks_path, "layer": self.queue.layer.name}
        return [command_line(["landuse", "score"], [self._sampled_map], options)]


def _verdicts_in(features: pd.DataFrame, field: str) -> dict[str, str]:
    if field not in features:
        return {}
    texts = features[field].astype("string").fillna("").str.strip()
    return {key: text for key, text in zip(features["key"], texts, strict=True) if text}


def _saved_verdicts(path: Path) -> dict[str, str]:
    layers = (read_vector(path, layer=name) for name in layer_names(path))
    found = (
        _verdicts_in(each, "class" if "stratum" in each else "verdict") for each in layers if "key" in each
    )
    return {key: verdict for verdicts in found for key, verdict in verdicts.items()}


TASK = ReviewTask
