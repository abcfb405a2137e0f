"""Several sheets or scenes in one run: one at a time, so that memory holds one, and past any bad file."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import pandas as pd

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import PathLike, Provenance, check_output, existing
from layermill.gis.geopackage import Layer, write_layers
from layermill.gis.raster import natural_order
from layermill.gis.tables import write_table

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = (".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".j2k", ".img", ".vrt", ".bmp", ".webp")
SUMMARY_FILE = "summary.csv"


class Result(Protocol):
    """What a batch needs of each image's result."""

    @property
    def doubt(self) -> float:
        """From 0 to 1: how much this result needs a look."""

    def layers(self) -> Mapping[str, Layer]: ...

    def summary(self) -> Mapping[str, Any]: ...

    def save(self, path: PathLike, *, overwrite: bool = False) -> None: ...


Each = TypeVar("Each", bound=Result)


def is_batch(source: object) -> bool:
    """Whether a source is a folder or a list of several images."""
    if isinstance(source, list | tuple):
        return len(source) != 1 or is_batch(source[0])
    return isinstance(source, str | Path) and Path(source).is_dir()


def image_files(sources: PathLike | Sequence[PathLike]) -> list[Path]:
    """The named files and the images in the named folders, each once."""
    named = [sources] if isinstance(sources, str | os.PathLike) else sources
    files: list[Path] = []
    for path in map(Path, named):
        inside = sorted(path.iterdir(), key=natural_order) if path.is_dir() else None
        images = [f for f in inside or () if f.suffix.lower() in IMAGE_SUFFIXES and f.name[0] != "."]
        files += [path] if inside is None else images
    if not files:
        raise InputError(
            f"{listing(named)}: holds no image. Name files such as {listing(IMAGE_SUFFIXES[:6])}."
        )
    return list({file.resolve(): file for file in files}.values())


def distinct_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem, with its extension and then its position added where stems clash."""
    names = [file.stem for file in files]
    for addition in ([file.suffix[1:] for file in files], range(1, len(files) + 1)):
        uses = Counter(name.casefold() for name in names)
        names = [
            name if uses[name.casefold()] == 1 else f"{name}_{added}"
            for name, added in zip(names, addition, strict=True)
        ]
    return names


@dataclass
class Batch(Generic[Each]):
    """Images that are worked through when the batch is saved, summarised or iterated.

    `watch` is called with each name and result, before the result is let go.
    """

    files: Sequence[Path]
    run_one: Callable[[Path], Each]
    provenance: Provenance
    watch: Callable[[str, Each], None] | None = None
    _rows: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[tuple[str, Each]]:
        """Each good image's name and result. A bad one is logged, and listed in `failures`."""
        for number, (name, file) in enumerate(zip(distinct_names(self.files), self.files, strict=True), 1):
            log.info("%s (%d of %d)", file.name, number, len(self.files))
            try:
                result = self.run_one(existing(file))
            except InputError as error:
                log.error("%s", error)
                self._rows[name] = {"source": name, "doubt": None, "error": str(error)}
                continue
            plain = {k: v for k, v in result.summary().items() if not isinstance(v, Mapping | list | tuple)}
            self._rows[name] = {"source": name, "doubt": result.doubt, **plain, "error": None}
            if self.watch is not None:
                self.watch(name, result)
            yield name, result

    def rows(self) -> list[dict[str, Any]]:
        """One row for each image, with the same keys: failures first, then the most doubtful."""
        if len(self._rows) < len(self.files):
            for _ in self:
                pass
        keys = dict.fromkeys(key for row in self._rows.values() for key in row if key != "error")
        ranked = sorted(self._rows.values(), key=lambda row: (not row["error"], -(row["doubt"] or 0)))
        return [{key: row.get(key) for key in (*keys, "error")} for row in ranked]

    @property
    def failures(self) -> dict[str, str]:
        return {row["source"]: row["error"] for row in self.rows() if row["error"]}

    def summary(self) -> dict[str, Any]:
        return {"images": len(self.files), "failed": len(self.failures), "results": self.rows()}

    def save(self, path: PathLike, *, overwrite: bool = False, form: str = ".gpkg") -> None:
        """Write one joint `.gpkg` whose features carry `source`, or a folder.

        A folder gets one file of the given `form` for each image, and `summary.csv`.
        """
        path = Path(path)
        if path.suffix.lower() == ".gpkg":
            self._save_joint(self._checked(path, overwrite), overwrite)
        elif path.is_file() or (
            path.suffix.lower() in (*IMAGE_SUFFIXES, ".shp", ".csv") and not path.is_dir()
        ):
            raise OptionError(f"{path}: several images go to a folder or to one .gpkg. Name one of those.")
        else:
            self._save_each(path, "." + form.lstrip("."), overwrite)

    def _checked(self, path: Path, overwrite: bool) -> Path:
        return check_output(path, overwrite=overwrite, inputs=[*self.files, *self.provenance.inputs])

    def _save_each(self, folder: Path, form: str, overwrite: bool) -> None:
        for name in [SUMMARY_FILE, *(name + form for name in distinct_names(self.files))]:
            self._checked(folder / name, overwrite)
        for name, result in self:
            result.save(folder / (name + form), overwrite=overwrite)
        write_table(folder / SUMMARY_FILE, pd.DataFrame(self.rows()), self.provenance, overwrite=overwrite)

    def _save_joint(self, path: Path, overwrite: bool) -> None:
        parts: dict[str, list[Layer]] = {}
        for name, result in self:
            for title, layer in result.layers().items():
                named = replace(layer, features=layer.features.assign(source=name))
                parts.setdefault(title, []).append(named)
                if (named.features.crs is None) != (parts[title][0].features.crs is None):
                    raise InputError(
                        f"{name}: only some of the images have a CRS, so they cannot share one file. "
                        "Give a folder as the output, or georeference them all."
                    )
        if parts:
            layers = {title: _joined(layers) for title, layers in parts.items()}
            write_layers(path, layers, self.provenance, overwrite=overwrite)


def _joined(layers: list[Layer]) -> Layer:
    """The layers as one, in the first's CRS and style."""
    crs = layers[0].features.crs
    frames = [layer.features.to_crs(crs) if crs else layer.features for layer in layers]
    return replace(layers[0], features=pd.concat([f for f in frames if len(f)] or frames, ignore_index=True))
