"""Labels as people type them, and file names as others may see them."""

import unicodedata
from collections.abc import Iterable
from pathlib import PureWindowsPath

import pandas as pd


def label_key(label: str) -> str:
    """Return what all spellings of a label share, whatever their letter case."""
    return unicodedata.normalize("NFKC", label).casefold()


def one_spelling(labels: pd.Series, known: Iterable[str] = ()) -> pd.Series:
    """Spell each label as it is among the `known` ones, or else as it is most often."""
    known = list(known)
    spellings: dict[str, str] = {}
    for label in [*known, *labels.value_counts().index]:
        spellings.setdefault(label_key(label), label)
    respelt = {
        label: label if label in known else spellings[label_key(label)] for label in labels.dropna().unique()
    }
    return labels.map(respelt)


def shareable_name(file: str, label: str | None = None) -> str:
    """Shorten a path that leads outside the working folder: to its class's folder, or else to its name."""
    path = PureWindowsPath(file)  # which understands both kinds of slash
    if not (path.root or ".." in path.parts):
        return file
    folders = [label_key(part) for part in path.parts[-4:-1]]
    if label is None or label_key(label) not in folders:
        return path.name
    depth = 2 + folders[::-1].index(label_key(label))
    return "/".join(path.parts[-depth:])
