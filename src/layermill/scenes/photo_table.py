"""What the results of `run` and `group` share: a row for each photo, and the forms that it saves in."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance
from layermill.report.result import Result
from layermill.scenes.photos.copies import check_folder, is_folder_name, write_copies
from layermill.scenes.photos.inventory import printable
from layermill.scenes.photos.reading import PhotoLike, read_photo


@dataclass(frozen=True, repr=False)
class PhotoTable(Result):
    """A row for each photo.

    Attributes
    ----------
    table : DataFrame
        The rows. docs/scenes.md lists the columns.
    sources : list of Path or ndarray
        The photo behind each row.
    provenance : Provenance
        The inputs and options of the call.
    folder : Path
        Where the ``relative_path`` of a photo starts. In a saved file, it is that file's folder.
    """

    table: pd.DataFrame
    sources: list[PhotoLike]
    provenance: Provenance
    folder: Path = field(default=Path(), kw_only=True)

    forms = (".csv", ".gpkg", ".xlsx")

    @property
    def readable(self) -> pd.DataFrame:
        """The rows of the photos that could be read."""
        return self.table[self.table["error"].isna()]

    @property
    def unreadable(self) -> pd.DataFrame:
        """The ``file`` and ``error`` of the other photos."""
        return self.table.loc[self.table["error"].notna(), ["file", "error"]]

    def folder_names(self) -> pd.Series:
        """Return the folder that each readable photo is copied to."""
        raise NotImplementedError

    def thumbnail(self, row: int) -> np.ndarray:
        """Read a photo again as a small RGB picture. It is plain grey if its file has gone."""
        with suppress(InputError):
            return read_photo(self.sources[row]).thumbnail()
        return np.full((120, 160, 3), 200, np.uint8)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the result, which appears whole or not at all.

        Parameters
        ----------
        path : path
            A ``.csv``, ``.xlsx`` or ``.gpkg`` file, or a new folder for sorted copies of the photos.
        overwrite : bool
            Replace the file if it exists. An input or a folder is never replaced.
        """
        if not is_folder_name(Path(path)):
            super().save(path, overwrite=overwrite)
            return
        check_folder(Path(path), self.provenance.inputs)
        write_copies(
            Path(path), [self.sources[row] for row in self.readable.index], list(self.folder_names())
        )

    def write(self, path: Path, overwrite: bool) -> None:
        """Write the table or the points, with each photo's path relative to the new file."""
        Result.write(replace(self, folder=path.parent), path, overwrite)

    def to_table(self) -> pd.DataFrame:
        """Return the table as a file holds it: with paths, and with ``true`` and ``false`` as text."""
        flags = self.table.select_dtypes("boolean")
        words = {name: flags[name].astype("string").str.lower() for name in flags}
        return self.with_paths().assign(**words)

    def with_paths(self) -> pd.DataFrame:
        """Add each photo's full `path`, and a `relative_path` that holds when both files move together."""
        paths = [source if isinstance(source, Path) else None for source in self.sources]
        start = self.folder.resolve()
        return self.table.assign(
            path=pd.array([path and printable(os.path.normpath(path)) for path in paths], "string"),
            relative_path=pd.array([path and _relative_path(path, start) for path in paths], "string"),
        )


def _relative_path(path: Path, start: Path) -> str | None:
    with suppress(ValueError):  # no relative path leads to another drive
        relative = os.path.relpath(path.parent.resolve() / path.name, start)
        return printable(Path(relative).as_posix())
    return None
