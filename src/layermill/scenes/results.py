"""The result of `run`: a row for each photo, as a table or as points."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from layermill.errors import InputError
from layermill.gis.files import Provenance
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.scenes import figures
from layermill.scenes.descriptors.drift import time_series
from layermill.scenes.descriptors.extraction import Batch
from layermill.scenes.model import Model
from layermill.scenes.photos.inventory import printable
from layermill.scenes.photos.reading import PhotoLike, read_photo

if TYPE_CHECKING:
    from layermill.gis.vector.geopackage import Layer

#: The layers of the GeoPackage, which between them hold each photo once.
LAYERS = ("measured", "inferred", "unplaced")

_PHOTO_COLUMNS = ["file", "error", "time", "lon", "lat", "digest"]
_LEADING_COLUMNS = ["file", "label", "confidence", "known", "novelty"]


@dataclass(frozen=True, repr=False)
class Predictions(Result):
    """What `run` returns: each photo's label, confidence, position and nearest reference photos.

    It saves as a table (``.csv``) or as points (``.gpkg``).

    Attributes
    ----------
    table : DataFrame
        A row for each photo. docs/scenes.md explains the columns.
    sources : list of path or ndarray
        The photo behind each row.
    nearest : ndarray of shape (readable photos, top)
        The matches, as rows of the model's references.
    appearance : ndarray of shape (readable photos, values)
        The unit vectors from which drift is measured.
    model : Model
        The model that was run.
    provenance : Provenance
        The inputs and options of the run.
    folder : Path
        Where the ``relative_path`` of a photo starts. In a saved file, it is that file's folder.
    """

    table: pd.DataFrame
    sources: list[PhotoLike]
    nearest: np.ndarray
    appearance: np.ndarray
    model: Model
    provenance: Provenance
    folder: Path = Path()

    title = "Where the photos are from"
    forms = (".csv", ".gpkg")

    @classmethod
    def of(cls, batches: Iterable[Batch], model: Model, top: int, provenance: Provenance) -> Self:
        """Match each batch of described photos as it arrives, so that its descriptors need not be kept."""
        sources: list[PhotoLike] = []
        photos = []
        answers = []
        nearest = []
        appearance = []
        descriptor_length = model.references.descriptors.shape[1]
        for batch in batches:
            descriptors = batch.descriptors.reshape(-1, descriptor_length)  # also when none was readable
            answer, matches = model.predict(descriptors, top)
            sources.extend(batch.photos["source"])
            photos.append(batch.photos.reindex(columns=_PHOTO_COLUMNS))
            answers.append(answer.set_axis(batch.readable.index))
            nearest.append(matches)
            appearance.append(model.method.appearance(descriptors))
        table = pd.concat(photos).astype({"error": "string", "digest": "string"}).join(pd.concat(answers))
        table = _answers_first(table.join(model.locate(table)))
        return cls(table, sources, np.vstack(nearest), np.vstack(appearance), model, provenance)

    @property
    def readable(self) -> pd.DataFrame:
        """The rows of the photos that could be read."""
        return self.table[self.table["error"].isna()]

    @property
    def unreadable(self) -> pd.DataFrame:
        """The ``file`` and ``error`` of the other photos."""
        return self.table.loc[self.table["error"].notna(), ["file", "error"]]

    def thumbnail(self, row: int) -> np.ndarray:
        """Read a photo again as a small RGB picture. It is plain grey if its file has gone."""
        with suppress(InputError):
            return read_photo(self.sources[row]).thumbnail()
        return np.full((120, 160, 3), 200, np.uint8)

    def write(self, path: Path, overwrite: bool) -> None:
        """Write the table or the points, with each photo's path relative to the new file."""
        Result.write(replace(self, folder=path.parent), path, overwrite)

    def to_table(self) -> pd.DataFrame:
        """Return the table as the CSV file holds it: with paths, and with ``true`` and ``false`` as text."""
        flags = self.table.select_dtypes("boolean")
        words = {name: flags[name].astype("string").str.lower() for name in flags}
        return self._with_paths().assign(**words)

    def layers(self) -> dict[str, "Layer"]:
        """Return each photo once: at its GPS position, or else at its site, or else with no geometry."""
        import geopandas as gpd

        from layermill.gis.vector import styles
        from layermill.gis.vector.geopackage import Layer

        table = self._with_paths()
        measured = table["lon"].notna()
        inferred = ~measured & table["inferred_lon"].notna()
        unplaced = ~measured & ~inferred
        lon = table["lon"].fillna(table["inferred_lon"])
        lat = table["lat"].fillna(table["inferred_lat"])
        points = gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(lon, lat), crs=4326)
        points.loc[unplaced, "geometry"] = None

        markers = {"GPS": styles.marker("#1f6fb4", 2.6), "GPS conflict": styles.marker("#d1242f", 3.4)}
        measured_style = styles.categorised("if(gps_conflict, 'GPS conflict', 'GPS')", markers)
        inferred_style = styles.single(styles.marker("#f28e2b", 3.2, shape="diamond"))
        return {
            "measured": Layer(points[measured], measured_style, "Point"),
            "inferred": Layer(points[inferred], inferred_style, "Point"),
            "unplaced": Layer(points[unplaced], None, "Point"),
        }

    def _with_paths(self) -> pd.DataFrame:
        """Add each photo's full `path`, and a `relative_path` that holds when both files move together."""
        paths = [source if isinstance(source, Path) else None for source in self.sources]
        start = self.folder.resolve()
        return self.table.assign(
            path=pd.array([path and printable(os.path.normpath(path)) for path in paths], "string"),
            relative_path=pd.array([path and _relative_path(path, start) for path in paths], "string"),
        )

    def headline(self) -> dict[str, Any]:
        """Return how many photos got each label, were unknown, were placed or could not be read."""
        table = self.table
        known = self.readable["known"]
        labels = self.readable[known.fillna(True)].groupby("label")["confidence"].agg(["size", "mean"])
        return {
            "photos": len(table),
            "labels": [
                {"label": label, "photos": size, "mean_confidence": mean}
                for label, size, mean in labels.itertuples()
            ],
            "none_of_the_classes": int((~known).sum()),
            "cannot_tell_if_known": int(known.isna().sum()),
            "measured_positions": int(table["lon"].notna().sum()),
            "inferred_positions": int((table["lon"].isna() & table["inferred_lon"].notna()).sum()),
            "gps_conflicts": int(table["gps_conflict"].sum()),
            "unreadable": self.unreadable.to_dict("records"),
        }

    def time_series(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each class that got a dated new photo, with its references and new photos in time order.

        A photo that is of none of the classes, or whose GPS position contradicts its label, is left out.
        """
        new = self.readable.assign(is_new=True)
        trusted = new["known"].fillna(True) & ~new["gps_conflict"].fillna(False)
        new["label"] = new["label"].where(trusted)
        photos = pd.concat([self.model.references.photos.assign(is_new=False), new])
        for label, series in time_series(photos, np.vstack([self.model.appearance, self.appearance])):
            if series["is_new"].any():
                yield label, series

    def picture(self) -> np.ndarray:
        """Return a contact sheet of the first photos, each followed by its nearest references."""
        return figures.contact_sheet(
            [self.thumbnail(row), *map(self.model.references.thumbnail, matches)]
            for row, matches in zip(self.readable.index, self.nearest, strict=True)
        )

    def describe(self, page: Page) -> Page:
        """Add each photo beside its matches, each site's drift and the model's validation to a page."""
        summary = self.headline()
        counts = {name: value for name, value in summary.items() if isinstance(value, int)}
        page.facts({name.replace("_", " ").replace("gps", "GPS"): count for name, count in counts.items()})
        references = self.model.references
        figures.add_unreadable(page, summary["unreadable"])
        figures.add_matches(page, self.readable, self.nearest, references, self.thumbnail)
        figures.add_drift(
            page,
            self.time_series(),
            lambda photo: (self if photo.is_new else references).thumbnail(photo.row),
        )
        self.model.describe_validation(page)
        return page


def _answers_first(table: pd.DataFrame) -> pd.DataFrame:
    """Order the columns for reading: the answer, then time and place, then the matches."""
    trailing = [*table.filter(like="match_"), "digest"]
    middle = table.columns.drop(_LEADING_COLUMNS + trailing)
    return table[[*_LEADING_COLUMNS, *middle, *trailing]]


def _relative_path(path: Path, start: Path) -> str | None:
    with suppress(ValueError):  # no relative path leads to another drive
        relative = os.path.relpath(path.parent.resolve() / path.name, start)
        return printable(Path(relative).as_posix())
    return None
