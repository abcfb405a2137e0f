"""Where a vector layer holds its depths: in one of its fields, or in Z."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.reading.headings import is_uncertainty, suggests_reduction, words_of
from layermill.chart.reading.statements import choose_depth_column
from layermill.chart.s57.catalogue import attributes
from layermill.chart.source.features import shapes_of
from layermill.errors import InputError, listing
from layermill.gis.vector.reader import find_field
from layermill.gis.vector.tables import X_Y

_POSITIONS = ("x", "y", *X_Y["x"], *X_Y["y"], "shape", "length", "area")
_SERIALS = ("id", "fid", "objectid", "no", "number", "index", "line", "track", "ping", "beam", "year")


def field_named(frame: pd.DataFrame, *names: str) -> str | None:
    """Return the first of these columns that the layer has, in any case of letters."""
    columns = {str(column).casefold(): column for column in frame.columns}
    return next((columns[name.casefold()] for name in names if name.casefold() in columns), None)


def numbers_in(frame: pd.DataFrame, field: str | None, name: str, *, needed: bool = True) -> np.ndarray:
    """Return a field as numbers. Text is refused, and so are blanks if values are `needed`."""
    if field is None:
        return np.full(len(frame), np.nan)
    values = pd.to_numeric(frame[field], errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := ~np.isfinite(values) & (needed | frame[field].notna().to_numpy())).any():
        raise InputError(
            f"{name}: field '{field}' holds '{frame[field][wrong].iloc[0]}', not a depth. Correct it."
        )
    return values


def uncertainty_of(table: pd.DataFrame) -> np.ndarray | None:
    """Return the column of the depths' uncertainty, if there is one."""
    column = next(filter(is_uncertainty, table.columns), None)
    return (
        None
        if column is None
        else pd.to_numeric(table[column], errors="coerce").to_numpy(float, na_value=np.nan)
    )


def depths_of(
    frame: gpd.GeoDataFrame, field: str | None, name: str, *, needed: bool = True
) -> tuple[np.ndarray, str]:
    """Find a layer's depths, and refuse if there is more than one candidate.

    Parameters
    ----------
    frame : GeoDataFrame
        The layer.
    field : str or None
        The user's choice, which holds in each layer that has it. "Z" is the third coordinate.
    name : str
        The source, for a message.
    needed : bool
        Whether every feature must have a depth.

    Returns
    -------
    depth : ndarray
        One value for each feature. For Z, it is that of the first vertex.
    heading : str
        The field, or "" for Z.
    """
    if field and (chosen := field_named(frame, field)):
        return numbers_in(frame, chosen, name, needed=needed), chosen
    xyz, row = shapely.get_coordinates(shapes_of(frame), include_z=True, return_index=True)
    z = xyz[:, 2]
    has_z = bool(np.nan_to_num(z).any())  # many programs write zeros for no Z
    first_z = z[np.searchsorted(row, np.arange(len(frame)))]
    if has_z and needed and np.isnan(z).any():
        has_z = False
    if has_z and str(field).casefold() == "z":
        return first_z, ""
    fields = _own_fields(frame)
    numeric = fields.select_dtypes("number").dropna(how="all", axis=1)
    heading = choose_depth_column(fields, filter(suggests_reduction, numeric), name)
    if has_z:
        rivals = [heading] if heading else _unexplained(numeric)
        if rivals := [
            each for each in rivals if not _equals_z(numbers_in(frame, each, name, needed=False)[row], z)
        ]:
            raise InputError(
                f"{name}: the depth could be its Z coordinate or a field ({listing(rivals)}). "
                f"Choose with `field='Z'` or `field='{rivals[0]}'`."
            )
    if heading:
        return numbers_in(frame, heading, name, needed=needed), heading
    if needed and (field or not has_z):
        find_field(frame, field or "depth", name)
    if not has_z and (rivals := _unexplained(numeric)):
        raise InputError(
            f"{name}: a field of its dangers could be their depth ({listing(rivals)}). "
            "Call it depth or, if none is, add an empty field of that name."
        )
    return (first_z if has_z else np.full(len(frame), np.nan)), ""


def _own_fields(frame: gpd.GeoDataFrame) -> pd.DataFrame:
    """Leave out the fields that S-57 gives another meaning than a depth."""
    table = pd.DataFrame(frame.drop(columns=frame.geometry.name))
    if "s57_class" in table or "OBJL" in table:
        return table.filter(["depth"] if "depth" in table else ["DEPTH", "VALSOU", "VALDCO"])
    defined = set(attributes()) - {"VALSOU", "VALDCO", "HEIGHT"}
    return table.loc[:, [column not in defined for column in table]]


def _unexplained(numeric: pd.DataFrame) -> list[str]:
    """Return the numeric fields that are no position, serial number or uncertainty."""
    names = []
    for name, values in numeric.items():
        words = set(words_of(name))
        is_serial = (values % 1 == 0).all() and bool(words.intersection(_SERIALS))
        if not (is_serial or words.intersection(_POSITIONS) or is_uncertainty(name)):
            names.append(name)
    return names


def _equals_z(values: np.ndarray, z: np.ndarray) -> bool:
    return any(np.allclose(values, sign * z, rtol=0, atol=0.01, equal_nan=True) for sign in (1, -1))
