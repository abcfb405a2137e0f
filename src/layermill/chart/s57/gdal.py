"""A cell's objects as GDAL reads them."""

import numpy as np
import pandas as pd
import pyogrio

from layermill.chart.s57.catalogue import UNKNOWN, attributes

OPEN_OPTIONS = {"UPDATES": "APPLY", "LIST_AS_STRING": "ON", "PRESERVE_EMPTY_NUMBERS": "ON"}

_EMPTY_NUMBER = 2_147_483_641  # GDAL's mark for a number that is there without a value


def read_objects(address: str) -> pd.DataFrame:
    """Read every layer in one query, since GDAL parses the whole cell each time that it is opened."""
    names = [name for name, _ in pyogrio.list_layers(address) if name != "DSID"]
    if not names:
        return pd.DataFrame()
    if "Generic" in names:  # objects of unknown classes, which the caller refuses; they empty a union
        names = ["Generic"]
    query = " UNION ALL ".join(f'SELECT * FROM "{name}"' for name in names)
    table = pyogrio.read_dataframe(address, sql=query, on_invalid="fix", **OPEN_OPTIONS)
    unknown = np.full(len(table), "", object)
    for name in table.columns.intersection(list(attributes())):
        if (is_empty := table[name].isin(["", _EMPTY_NUMBER])).any():
            table[name] = table[name].mask(is_empty)
            unknown[is_empty] += f"{name},"
    listed = pd.Series([names[:-1] or None for names in unknown], name=UNKNOWN)
    return pd.concat([table, listed], axis=1)
