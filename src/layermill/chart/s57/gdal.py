"""A cell's objects as GDAL reads them."""

import pandas as pd
import pyogrio

OPEN_OPTIONS = {"UPDATES": "APPLY", "LIST_AS_STRING": "ON"}


def read_objects(address: str) -> pd.DataFrame:
    """Read every layer in one query, since GDAL parses the whole cell each time that it is opened."""
    names = [name for name, _ in pyogrio.list_layers(address) if name != "DSID"]
    if not names:
        return pd.DataFrame()
    query = " UNION ALL ".join(f'SELECT * FROM "{name}"' for name in names)
    return pyogrio.read_dataframe(address, sql=query, on_invalid="fix", **OPEN_OPTIONS)
