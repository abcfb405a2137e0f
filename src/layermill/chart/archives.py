"""An archive of cells or surveys, each compiled into a chart of its own."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from layermill.chart.reading.exchange_sets import Cell, Unusable
from layermill.chart.reading.sources import SourceLike, Sources, as_list, pieces_of
from layermill.chart.results import Chart
from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, Provenance
from layermill.gis.parallel.runner import Runner
from layermill.gis.resuming import fingerprint
from layermill.report.batches import Batch

Compile = Callable[[SourceLike, Runner], Chart]


class Archive(Batch[Chart]):
    """Iterating gives each source's name and chart. One that fails is listed in `failures`."""

    @classmethod
    def of(cls, sources: Sources, compile_one: Compile, provenance: Provenance, runner: Runner) -> Self:
        pieces: dict[Path, SourceLike] = {}
        for piece in (piece for source in as_list(sources) for piece in pieces_of(source)):
            file = _file_of(piece)
            if pieces.setdefault(file, piece) != piece:
                raise InputError(f"{file}: holds several cells. Unpack it, to chart each apart.")
        # A resumed run must notice a new or changed update too.
        stamps = fingerprint(
            file for cell in pieces.values() if isinstance(cell, Cell) for file in cell.paths
        )
        # The largest go first, so that no worker is left with a long one at the end.
        files = sorted(pieces, key=lambda file: -file.stat().st_size if file.exists() else 0)
        return cls(files, partial(_charted, compile_one, pieces, stamps), provenance, runner)

    def summary(self) -> dict[str, Any]:
        return {"sources": len(self.files), "failed": len(self.failures), "results": self.rows()}

    def save(self, path: PathLike, *, overwrite: bool = False, form: str | None = None) -> None:
        """Write a folder of charts. In one file, a deep area of one could hide a shoal of another."""
        if Path(path).suffix.lower() in (".gpkg", ".pdf", ".svg", ".png"):
            raise OptionError(f"{path}: `each=True` writes a folder of charts. Name one, or leave it out.")
        super().save(path, overwrite=overwrite, form=form)


def _file_of(piece: SourceLike) -> Path:
    if isinstance(piece, Cell | Unusable):
        return piece.file
    if not isinstance(piece, Path):
        raise OptionError("each=True takes files and folders. Chart arrays and frames one by one.")
    return piece


def _charted(
    compile_one: Compile, pieces: Mapping[Path, Any], _stamps: object, file: Path, runner: Runner
) -> Chart:
    return compile_one(pieces[file], runner)
