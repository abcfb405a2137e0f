"""The result of `group`: photos sorted into look-alikes, sites and visits."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from layermill.gis.files import Provenance
from layermill.report.page import Card, Page
from layermill.scenes import figures
from layermill.scenes.descriptors.extraction import Batch
from layermill.scenes.grouping.clusters import sort_pile
from layermill.scenes.matching.methods import HabitatMethod, Method
from layermill.scenes.naming.vectors import DATA_SHEETS, EMPTY_FRAME
from layermill.scenes.photo_table import PhotoTable
from layermill.scenes.photos.copies import DUPLICATES, UNUSABLE

if TYPE_CHECKING:
    from layermill.gis.vector.geopackage import Layer

_COLUMNS = [
    *("file", "label", "group", "site", "visit", "typical_of", "duplicate_of", "unusable", "looks_like"),
    *("time", "lon", "lat", "error"),
]
_MAX_SET_ASIDE_SHOWN = 60


@dataclass(frozen=True, repr=False)
class Groups(PhotoTable):
    """What `group` returns. Its ``label`` starts as the ``group``, and is what `train` reads once corrected.

    It saves as a table (``.csv``, ``.xlsx``), as points (``.gpkg``) or as a folder of sorted copies.
    """

    title = "Photos sorted into groups"

    @classmethod
    def of(
        cls, batches: Iterable[Batch], method: Method, groups: int | None, seed: int, provenance: Provenance
    ) -> Self:
        """Sort photos that were described as references."""
        parts = []
        appearance = []
        for batch in batches:
            part = batch.photos.reindex(columns=[*_COLUMNS, "source", "fingerprint"]).astype(
                {"looks_like": object}
            )
            if len(batch.descriptors):
                appearance.append(method.appearance(batch.descriptors))
                if isinstance(method, HabitatMethod):
                    subjects = method.names.best_subject(method.siglip_part(batch.descriptors))
                    part.loc[batch.readable.index, "looks_like"] = subjects
            parts.append(part)
        photos = pd.concat(parts).astype(dict.fromkeys(("error", "unusable", "looks_like"), "string"))
        is_sheet = photos["looks_like"].isin(DATA_SHEETS)
        photos["unusable"] = photos["unusable"].mask(
            is_sheet & (photos["unusable"] != "black").fillna(True), "data sheet"
        )
        is_empty = photos["looks_like"].isin([EMPTY_FRAME]) & photos["unusable"].isna()
        photos.loc[is_empty, "unusable"] = "blank"
        vectors = np.vstack(appearance or [np.empty((0, 1))])
        readable = photos[photos["error"].isna()]
        photos = photos.assign(**sort_pile(readable, vectors, method.duplicate_distance, groups, seed))
        photos["label"] = photos["group"].where(photos["duplicate_of"].isna())
        return cls(photos[_COLUMNS], list(photos["source"]), provenance)

    def folder_names(self) -> pd.Series:
        """Return each readable photo's group, unless it is a duplicate or unusable."""
        photos = self.readable
        return photos["label"].mask(photos["duplicate_of"].notna(), DUPLICATES).fillna(UNUSABLE)

    def layers(self) -> dict[str, "Layer"]:
        """Return the photos at their GPS positions. Those without one have no geometry."""
        import geopandas as gpd

        from layermill.gis.vector import styles
        from layermill.gis.vector.geopackage import Layer

        table = self.with_paths()
        points = gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(table["lon"], table["lat"]), crs=4326)
        points.loc[table["lon"].isna(), "geometry"] = None
        colours = figures.class_colours(table["label"])
        markers = {label: styles.marker(colour, 2.6) for label, colour in colours.items()}
        return {"photos": Layer(points, styles.categorised("label", markers), "Point")}

    def headline(self) -> dict[str, Any]:
        """Return each group's size and likely subject, and how many photos were set aside."""
        table = self.table
        return {
            "photos": len(table),
            "groups": [
                {
                    "group": name,
                    "photos": len(rows),
                    "looks_like": next(iter(rows["looks_like"].mode()), None),
                }
                for name, rows in table.groupby("label")
            ],
            "sites": int(table["site"].nunique()),
            "visits": int(table["visit"].nunique()),
            "duplicates": int(table["duplicate_of"].notna().sum()),
            "unusable": int(table["unusable"].notna().sum()),
            "unreadable": self.unreadable.to_dict("records"),
        }

    def _typical_first(self) -> dict[str, pd.Index]:
        is_typical = self.table["typical_of"].str.contains("group").fillna(False).astype(bool)
        ordered = pd.concat([self.table[is_typical], self.table[~is_typical]])
        return {name: rows.index for name, rows in ordered.groupby("label")}

    def picture(self) -> np.ndarray:
        """Return a contact sheet with a row for each of the largest groups."""
        return figures.contact_sheet(map(self.thumbnail, rows) for rows in self._typical_first().values())

    def describe(self, page: Page) -> Page:
        """Add a map, each group's photos and those that were set aside to a page."""
        summary = self.headline()
        page.facts({name: count for name, count in summary.items() if isinstance(count, int)})
        figures.add_unreadable(page, summary["unreadable"])
        figures.add_map(page, self.table, self.table["label"])
        files = self.table["file"].map(figures.short_name)
        for group, rows in zip(summary["groups"], self._typical_first().values(), strict=True):
            subject = f" They look like {group['looks_like']}." if group["looks_like"] else ""
            page.heading(group["group"]).text(f"{group['photos']} photos, the typical ones first.{subject}")
            page.gallery(Card(self.thumbnail(row), files[row]) for row in rows[:12])
        copies = "duplicate of " + self.table["duplicate_of"].dropna().map(figures.short_name).astype(
            "string"
        )
        reasons = pd.concat([self.table["unusable"].dropna(), copies]).head(_MAX_SET_ASIDE_SHOWN)
        if len(reasons):
            page.heading("Set aside")
            page.gallery(
                Card(self.thumbnail(row), f"{files[row]}: {reason}") for row, reason in reasons.items()
            )
        return page
