"""The result of `run`: a row for each photo, as a table or as points."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from layermill.gis.files import Provenance
from layermill.report.page import Page
from layermill.scenes import figures
from layermill.scenes.descriptors.drift import time_series
from layermill.scenes.descriptors.extraction import Batch
from layermill.scenes.model import Model
from layermill.scenes.named_classes import NamedClasses
from layermill.scenes.naming.answers import Answers
from layermill.scenes.photo_table import PhotoTable
from layermill.scenes.photos.copies import NONE_OF_THESE
from layermill.scenes.photos.reading import PhotoLike

if TYPE_CHECKING:
    from layermill.gis.vector.geopackage import Layer

#: The layers of the GeoPackage, which between them hold each photo once.
LAYERS = ("measured", "inferred", "unplaced")

_PHOTO_COLUMNS = ["file", "error", "time", "lon", "lat", "digest"]
_LEADING_COLUMNS = ["file", "label", "confidence", "known", "novelty"]
_ANSWER_TYPES = {"label": "string", "confidence": float, "known": "boolean", "novelty": float}
_PLACE_TYPES = dict.fromkeys(("inferred_lon", "inferred_lat", "inferred_radius_m", "gps_distance_m"), float)


@dataclass(frozen=True, repr=False)
class Predictions(PhotoTable):
    """What `run` returns: each photo's label, confidence, position and nearest reference photos.

    It saves as a table (``.csv``, ``.xlsx``), as points (``.gpkg``) or as a folder of sorted copies.

    Attributes
    ----------
    table : DataFrame
        A row for each photo. docs/scenes.md lists the columns.
    nearest : ndarray of shape (readable photos, top)
        The matches, as rows of the model's references.
    appearance : ndarray of shape (readable photos, values)
        The unit vectors from which drift is measured.
    model : Model or NamedClasses
        What was run.
    """

    nearest: np.ndarray
    appearance: np.ndarray
    model: Model | NamedClasses

    title = "Where the photos are from"

    @classmethod
    def of(
        cls, batches: Iterable[Batch], model: Model | NamedClasses, top: int, provenance: Provenance
    ) -> Self:
        """Match each batch of described photos as it arrives, so that its descriptors need not be kept."""
        sources: list[PhotoLike] = []
        photos = []
        parts = []
        for batch in batches:
            sources.extend(batch.photos["source"])
            photos.append(batch.photos.reindex(columns=_PHOTO_COLUMNS))
            if len(batch.descriptors) or isinstance(model, Model):
                parts.append(model.predict(batch.descriptors, top))
        table = pd.concat(photos).astype({"error": "string", "digest": "string"})
        answers = Answers.concatenate(parts) if parts else _no_answers()
        table = table.join(model.finish(answers).set_axis(table.index[table["error"].isna()]))
        places = (
            model.locate(table)
            if isinstance(model, Model)
            else _empty_table(_PLACE_TYPES | {"gps_conflict": "boolean"})
        )
        return cls(
            _answers_first(table.join(places)),
            sources,
            provenance,
            answers.nearest,
            answers.appearance,
            model,
        )

    def folder_names(self) -> pd.Series:
        """Return each readable photo's label, unless it is of none of the classes."""
        return self.readable["label"].where(self.readable["known"].fillna(True), NONE_OF_THESE)

    def layers(self) -> dict[str, "Layer"]:
        """Return each photo once: at its GPS position, or else at its site, or else with no geometry."""
        import geopandas as gpd

        from layermill.gis.vector import styles
        from layermill.gis.vector.geopackage import Layer

        table = self.with_paths()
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
        if not isinstance(self.model, Model):
            return
        new = self.readable.assign(is_new=True)
        trusted = new["known"].fillna(True) & ~new["gps_conflict"].fillna(False)
        new["label"] = new["label"].where(trusted)
        photos = pd.concat([self.model.references.photos.assign(is_new=False), new])
        for label, series in time_series(photos, np.vstack([self.model.appearance, self.appearance])):
            if series["is_new"].any():
                yield label, series

    def picture(self) -> np.ndarray:
        """Return a contact sheet of the first photos, each followed by its nearest references."""
        if not isinstance(self.model, Model):
            classes = self.readable.groupby(self.folder_names())
            return figures.contact_sheet(map(self.thumbnail, rows.index) for _, rows in classes)
        return figures.contact_sheet(
            [self.thumbnail(row), *map(self.model.references.thumbnail, matches)]
            for row, matches in zip(self.readable.index, self.nearest, strict=True)
        )

    def describe(self, page: Page) -> Page:
        """Add each photo beside its matches, each site's drift and the model's validation to a page."""
        summary = self.headline()
        counts = {name: value for name, value in summary.items() if isinstance(value, int)}
        page.facts({name.replace("_", " ").replace("gps", "GPS"): count for name, count in counts.items()})
        figures.add_unreadable(page, summary["unreadable"])
        positions = self.readable[["lon", "lat"]].fillna(
            {"lon": self.readable["inferred_lon"], "lat": self.readable["inferred_lat"]}
        )
        labels = self.folder_names().replace(NONE_OF_THESE, "none of the classes")
        figures.add_map(page, positions, labels, inferred=self.readable["lon"].isna())
        if not isinstance(self.model, Model):
            figures.add_classes(page, self.readable, labels, self.thumbnail)
            return page
        references = self.model.references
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


def _empty_table(types: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(types), index=pd.RangeIndex(0)).astype(types)


def _no_answers() -> Answers:
    return Answers(_empty_table(_ANSWER_TYPES), *np.empty((3, 0, 0)))
