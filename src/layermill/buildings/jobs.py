"""The work of `run` on one image and of `change` on one pair, in a form that can be sent to a worker."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from layermill.buildings.change import Change, read_date
from layermill.buildings.imagery.bands import (
    in_given_order,
)
from layermill.buildings.imagery.pansharpen import open_image
from layermill.buildings.imagery.view import ground_pixel_m, resolution_warnings, view_of
from layermill.buildings.model import Model
from layermill.buildings.polygons.extraction import extract
from layermill.buildings.polygons.footprints import RUN_VERB, read_footprint_pair
from layermill.buildings.register.dates import align_dates
from layermill.buildings.register.parcels import Parcels
from layermill.buildings.results import Buildings
from layermill.gis.files import PathLike, Provenance
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.folders import is_batch
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import RasterLike


@dataclass(frozen=True)
class RunJob:
    """The options of `run`, ready to be applied to one image here or on a worker."""

    model: Model
    min_confidence: float
    resolution: float | None
    pan: PathLike | None
    device: str
    reading: ReadOptions
    parcels: Parcels | None
    parcel_files: list[Path]

    def __call__(self, image: RasterLike, runner: Runner) -> Buildings:
        if not runner.is_remote:
            # Made while the image is opened. Any error comes again when it is asked for.
            runner.meanwhile(partial(self.model.predictor, self.device))
        raster = in_given_order(open_image(image, self.pan, **self.reading), self.reading.get("bands"))
        sides_m = ground_pixel_m(raster, self.resolution)
        warnings = resolution_warnings(raster.name, sides_m, self.model.pixel_m, self.model.coarsest_m)
        view = view_of(raster, self.model.pixel_m, sides_m)
        outlines, confidence, area_m2, body = extract(view, self.model, self.device, runner)
        kept = confidence >= self.min_confidence
        provenance = self.provenance(image, raster)
        return Buildings(
            view, outlines, confidence, area_m2, kept, body, provenance, warnings, self.parcels, runner.jobs
        )

    def provenance(self, *sources: object) -> Provenance:
        """Record this call on some inputs."""
        return Provenance.of(
            RUN_VERB,
            *sources,
            model=self.model.path,
            min_confidence=self.min_confidence,
            resolution=self.resolution,
            pan=self.pan,
            parcels=next(iter(self.parcel_files), None),
            **self.reading,
        )


def are_folders_of_pairs(before: Any, after: Any, reading: Any) -> bool:
    """Tell whether two dates are folders of separate files, and not mosaics, products or geodatabases."""
    return not reading.get("mosaic") and all(
        isinstance(date, str | Path)
        and Path(date).is_dir()
        and is_batch(date)
        and Path(date).suffix.lower() != ".gdb"
        for date in (before, after)
    )


@dataclass(frozen=True)
class ChangeJob:
    """The options of `change`, ready to be applied to one pair here or on a worker."""

    finder: RunJob
    tolerance: float
    align: bool
    parcels: Parcels | None
    layer: str | None
    encoding: str | None
    recorded: dict[str, Any]

    def __call__(self, before: Any, after: Any, runner: Runner) -> Change:
        from layermill.buildings.register.differences import changed_features  # only this needs SciPy

        reading = self.finder.reading
        read_raster = partial(read_date, run=partial(self.finder, runner=runner), reading=reading)
        footprints = read_footprint_pair(
            before,
            after,
            layer=self.layer,
            crs=reading.get("crs"),
            encoding=self.encoding,
            read_raster=read_raster,
        )
        earlier, later = align_dates(
            *footprints,
            area=reading.get("area"),
            resolution=self.finder.resolution,
            align=self.align,
            runner=runner,
        )
        features = changed_features(earlier, later, self.tolerance, runner)
        if self.parcels:
            features = self.parcels.joined(features.rename(columns={"parcel_id": "before_parcel_id"}))
        return Change(features, earlier, later, self.provenance(before, after), self.parcels is not None)

    def provenance(self, *sources: object) -> Provenance:
        """Record this call on some inputs."""
        return Provenance.of(
            "buildings change",
            *sources,
            resolution=self.finder.resolution,
            **self.recorded,
            **self.finder.reading,
        )


def change_of_pair(job: ChangeJob, earlier_files: dict[str, Path], later: Path, runner: Runner) -> Change:
    """Compare a file of a batch with the earlier one that goes with its name."""
    return job(earlier_files[later.name], later, runner)
