"""The parcel that each building stands on."""

from dataclasses import dataclass
from typing import Any, Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.buildings.polygons.overlaps import overlaps
from layermill.errors import InputError, listing
from layermill.gis.files import name_of
from layermill.gis.ops.common_ground import repaired
from layermill.gis.vector.reader import VectorLike, read_vector

_ID_FIELDS = ("parcel_id", "parcelid", "parcel", "apn", "pin", "id", "fid")


@dataclass(frozen=True, eq=False)
class Parcels:
    """Parcels' polygons, indexed by their ids, and what to call them in a message."""

    shapes: gpd.GeoSeries
    name: str

    @classmethod
    def read(cls, source: VectorLike | None, field: str | None, crs: Any) -> Self | None:
        """Read a layer whose ids are in `field`. By default that is a usual name, or its only field."""
        if source is None:
            return None
        layer = read_vector(source, prefer="parcels", crs=crs)
        name = name_of(source, "The parcels")
        fields = {str(column).casefold(): column for column in layer.columns.drop(layer.geometry.name)}
        wanted = [field.casefold()] if field else [*_ID_FIELDS, *(fields if len(fields) == 1 else ())]
        chosen = next((fields[each] for each in wanted if each in fields), None)
        if chosen is None and (field or fields):
            raise InputError(
                f"{name}: name the field of its ids with `parcel_field`: {listing(fields.values())}."
            )
        ids = pd.Series(np.arange(1, len(layer) + 1)) if chosen is None else layer[chosen]
        return cls(layer.geometry.set_axis(pd.Index(ids.convert_dtypes())), name)

    def joined(self, features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        """Add `parcel_id`: that of the parcel which holds most of each feature, or null outside all."""
        if (self.shapes.crs is None) != (features.crs is None):
            raise InputError(f"{self.name}: only one of it and the buildings has a CRS. Georeference both.")
        parcels = self.shapes.to_crs(features.crs) if features.crs else self.shapes
        shapes = repaired(features.geometry.to_numpy())
        feature, parcel, shared = overlaps(shapes, repaired(shapely.force_2d(parcels.to_numpy())))
        largest_last = np.argsort(shared)
        rows = np.full(len(features), -1)
        rows[feature[largest_last]] = parcel[largest_last]
        return features.assign(parcel_id=self.shapes.index.array.take(rows, allow_fill=True))


def count_outside(features: gpd.GeoDataFrame) -> dict[str, int]:
    """Count, for a summary, the features that `Parcels.joined` found on no parcel."""
    return {"outside_parcels": int(features["parcel_id"].isna().sum())}
