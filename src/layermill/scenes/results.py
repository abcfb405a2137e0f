"""The result of `run`: a row for each photo, as a table or as points."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.vector.tables import write_table
from layermill.scenes.model import Model
from layermill.scenes.photos.inventory import printable
from layermill.scenes.photos.reading import PhotoLike, read_photo

if TYPE_CHECKING:
    from layermill.gis.vector.geopackage import Layer
    from layermill.report.page import Page

SUFFIXES = (".csv", ".gpkg")
LAYERS = ("measured", "inferred", "unplaced")


@dataclass(frozen=True, repr=False)
class Found:
    """`table` has a row for each of `sources`.

    `nearest` (positions among the model's references) and `appearance` have one for each readable photo.
    """

    table: pd.DataFrame
    sources: list[PhotoLike]
    nearest: np.ndarray
    appearance: np.ndarray
    model: Model
    provenance: Provenance

    @property
    def readable(self) -> pd.DataFrame:
        return self.table[self.table["error"].isna()]

    @property
    def unreadable(self) -> pd.DataFrame:
        return self.table.loc[self.table["error"].notna(), ["file", "error"]]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        path = check_output(path, SUFFIXES, overwrite=overwrite, inputs=self.provenance.inputs)
        if path.suffix.lower() == ".csv":
            flags = self.table.select_dtypes("boolean")
            words = {name: flags[name].astype("string").str.lower() for name in flags}
            write_table(
                path, self._findable(path.parent).assign(**words), self.provenance, overwrite=overwrite
            )
        else:
            from layermill.gis.vector.geopackage import write_layers

            write_layers(path, self.layers(path.parent), self.provenance, overwrite=overwrite)

    def layers(self, folder: PathLike = ".") -> dict[str, "Layer"]:
        """Each photo once: at its measured position, else at its site, else with no geometry."""
        import geopandas as gpd

        from layermill.gis.vector import styles
        from layermill.gis.vector.geopackage import Layer

        table = self._findable(Path(folder))
        measured = table["lon"].notna()
        inferred = ~measured & table["inferred_lon"].notna()
        lon, lat = (table[axis].fillna(table[f"inferred_{axis}"]) for axis in ("lon", "lat"))
        points = gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(lon, lat), crs=4326)
        points.loc[~measured & ~inferred, "geometry"] = None
        agreeing, conflicting = styles.marker("#1f6fb4", 2.6), styles.marker("#d1242f", 3.4)
        looks = (
            styles.categorised(
                "if(gps_conflict, 'GPS conflict', 'GPS')", {"GPS": agreeing, "GPS conflict": conflicting}
            ),
            styles.single(styles.marker("#f28e2b", 3.2, shape="diamond")),
            None,
        )
        members = measured, inferred, ~measured & ~inferred
        return {
            name: Layer(points[rows], look, "Point")
            for name, rows, look in zip(LAYERS, members, looks, strict=True)
        }

    def _findable(self, folder: Path) -> pd.DataFrame:
        """The table with each photo's `path`, and its `relative_path`, which survives a joint move."""
        paths = [source if isinstance(source, Path) else None for source in self.sources]
        start = folder.resolve()
        return self.table.assign(
            path=pd.array([path and printable(os.path.normpath(path)) for path in paths], "string"),
            relative_path=pd.array([path and _relative(path, start) for path in paths], "string"),
        )

    def thumbnail(self, index: int) -> np.ndarray:
        """A photo, read again. It is grey if its file has gone since."""
        with suppress(InputError):
            return read_photo(self.sources[index]).thumbnail()
        return np.full((120, 160, 3), 200, np.uint8)

    def summary(self) -> dict[str, Any]:
        table, known = self.table, self.readable["known"]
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

    def report(self) -> "Page":
        from layermill.scenes.reports import found_report

        return found_report(self)

    def _repr_png_(self) -> bytes:
        from layermill.scenes.figures import contact_sheet

        rows = zip(self.readable.index, self.nearest, strict=True)
        return contact_sheet(
            [self.thumbnail(at), *map(self.model.references.thumbnail, near)] for at, near in rows
        )


def _relative(path: Path, start: Path) -> str | None:
    with suppress(ValueError):  # no relative path leads to another drive
        return printable(Path(os.path.relpath(path.parent.resolve() / path.name, start)).as_posix())
    return None
