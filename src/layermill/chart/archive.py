"""Many cells or surveys, each as a chart of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from layermill.chart.reading.exchange_sets import Cell, Unusable
from layermill.chart.reading.sources import SourceLike, Sources, as_list, name_unused_files, pieces_of
from layermill.chart.results import Chart
from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, Provenance
from layermill.gis.parallel.runner import Runner
from layermill.report.batches import Batch

Compile = Callable[[SourceLike, Runner], Chart]


@dataclass(repr=False)
class Archive(Batch[Chart]):
    """Cells or surveys, each compiled into a chart of its own when the archive is saved or iterated.

    Iterating gives each source's name and `Chart`. A source that fails is listed in `failures`.
    """

    _pieces: Mapping[Path, SourceLike] = field(default_factory=dict)

    @classmethod
    def of(cls, sources: Sources, compile_one: Compile, provenance: Provenance, runner: Runner) -> Self:
        """Make an archive with one chart for each cell or file of the sources."""
        pieces = _pieces_by_file(as_list(sources))
        # The largest go first, so that no worker is left with a long one at the end.
        files = sorted(pieces, key=lambda file: -file.stat().st_size if file.exists() else 0)
        return cls(files, partial(_charted, compile_one, pieces), provenance, runner, _pieces=pieces)

    def _files_of(self, file: Path) -> Sequence[Path]:
        """A resumed run must notice a cell's new or changed update too."""
        piece = self._pieces[file]
        return piece.paths if isinstance(piece, Cell) else super()._files_of(file)

    def headline(self) -> dict[str, Any]:
        return {"sources": len(self.files), "failed": len(self.failures), "results": self.rows()}

    def save(self, path: PathLike, *, overwrite: bool = False, form: str | None = None) -> None:
        """Write a folder of charts. In one file, a deep area of one could hide a shoal of another."""
        if Path(path).suffix.lower() in (*Chart.forms, ".parquet"):
            raise OptionError(f"{path}: `each=True` writes a folder of charts. Name one, or leave it out.")
        if (form or "").lstrip(".") == "000":
            raise OptionError("An S-57 cell holds its own name. Save each chart of the archive by itself.")
        super().save(path, overwrite=overwrite, form=form)


def _pieces_by_file(sources: Sequence[SourceLike]) -> dict[Path, SourceLike]:
    listed = [pieces_of(source) for source in sources]
    name_unused_files(sources, listed)
    pieces: dict[Path, SourceLike] = {}
    for piece in (piece for own in listed for piece in own):
        file = _file_of(piece)
        if pieces.setdefault(file, piece) != piece:
            raise InputError(f"{file}: holds several cells. Unpack it, to chart each apart.")
    return pieces


def _file_of(piece: SourceLike) -> Path:
    if isinstance(piece, Cell | Unusable):
        return piece.file
    if not isinstance(piece, Path):
        raise OptionError("`each=True` takes files and folders. Chart arrays and frames one by one.")
    return piece


def _charted(compile_one: Compile, pieces: Mapping[Path, SourceLike], file: Path, runner: Runner) -> Chart:
    return compile_one(pieces[file], runner)
