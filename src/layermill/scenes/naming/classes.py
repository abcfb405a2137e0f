"""The classes that a user names, with any descriptions of them."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import pandas as pd

from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike
from layermill.gis.notes import pass_over
from layermill.gis.vector.tables import is_table, read_table
from layermill.scenes.photos.labels import label_key, one_spelling

Classes: TypeAlias = PathLike | Sequence[str] | Mapping[str, str]

_CLASS_COLUMN = {"class": ("label", "name", "habitat", "类别", "名称")}
_DESCRIPTION_COLUMN = {"description": ("prompt", "text", "描述", "说明")}


def read_classes(classes: Classes, encoding: str | None = None) -> dict[str, list[str]]:
    """Read class names and their descriptions.

    Parameters
    ----------
    classes : str, path, sequence or mapping
        Names, in a list or with commas between them; a mapping from name to description; or a table with
        the columns ``class`` and ``description``, in which a class may have several rows.
    encoding : str, optional
        The table's text encoding.

    Returns
    -------
    dict
        Each class's descriptions, of which there may be none.
    """
    if isinstance(classes, os.PathLike) or (isinstance(classes, str) and is_table(classes)):
        rows = read_table(classes, _CLASS_COLUMN, optional=_DESCRIPTION_COLUMN, encoding=encoding)
        if (unnamed := rows["class"].isna()).any():
            raise InputError(
                f"{classes}, line {unnamed.idxmax()}: names no class. Correct or remove the row."
            )
        if "description" not in rows:
            pass_over("columns", rows.columns.drop("class"), "not headed 'description'")
    elif isinstance(classes, Mapping):
        rows = pd.DataFrame({"class": list(classes), "description": list(classes.values())})
    else:
        rows = pd.DataFrame(
            {"class": re.split("[,;，；、]", classes) if isinstance(classes, str) else classes}
        )
    names = pd.Series([unicodedata.normalize("NFC", str(name)).strip() for name in rows["class"]])
    descriptions = rows.reindex(columns=["description"])["description"]
    described: dict[str, list[str]] = {}
    for name, description in zip(one_spelling(names), descriptions, strict=True):
        if name:
            described.setdefault(name, []).extend([description] if pd.notna(description) else [])
    if not described:
        raise OptionError("`classes` names no class. Give names such as 'marsh,open water'.")
    return described


def descriptions_for(labels: Sequence[str], described: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return each label's descriptions, whatever the letter case in which it was described."""
    by_key = {label_key(name): texts for name, texts in described.items()}
    return {label: by_key.get(label_key(label), []) for label in labels}


def is_words(name: str) -> bool:
    """Tell a name that may describe something from a code such as ``0701`` or ``A3``."""
    return bool(re.search(r"[^\W\d_]{3}|[\u3040-\u9fff\uac00-\ud7af]", name))


def are_words(names: Sequence[str]) -> bool:
    """Tell whether most names differ in their words, unlike ``site 1`` and ``site 2``."""
    wordings = {re.sub(r"[\W\d_]", "", name) for name in names if is_words(name)}
    return len(wordings) > len(names) / 2
