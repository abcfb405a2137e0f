"""The checks on a run's options, and its work on one sheet."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from layermill.errors import InputError, OptionError, require_extra
from layermill.gis.files import PathLike, Provenance
from layermill.gis.notes import pass_over
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.reader import RasterLike
from layermill.gis.tiles import tiles
from layermill.water.finding import Finder, unet_of
from layermill.water.mask.series import Series
from layermill.water.model import Model
from layermill.water.results import Water
from layermill.water.sheet.measurement import Sheet

log = logging.getLogger(__name__)

METHODS = ("auto", "colour", "paper")
MAX_CLUSTERS = 64
_OWN_LAYERS = ("water_bodies", "waterways", "wetlands", "places_to_check", "mapped_area", "layer_styles")


def check_method(method: str, clusters: int, fuzziness: float) -> None:
    """Refuse a method or a clustering that does not exist."""
    if method not in METHODS:
        raise OptionError(f"`method` must be auto, colour or paper, not {method}.")
    if not 2 <= clusters <= MAX_CLUSTERS:
        raise OptionError(f"`clusters` must be from 2 to {MAX_CLUSTERS}, not {clusters}.")
    if not 1.2 <= fuzziness <= 5:
        raise OptionError(f"`fuzziness` must be from 1.2 to 5, not {fuzziness}.")


def usable_model(given: PathLike | Model, method: str) -> Model:
    """Open a model, and refuse one that cannot run with this method or without torch."""
    model = Model.load(given)
    if model.is_sam:
        require_extra("transformers", "deep", "A slim SAM `model`")
    elif method != "auto":
        raise OptionError(
            "This `model` does not work by colour clusters. Leave out `method` and `water_clusters`."
        )
    return model


def also_layers(also: Mapping[str, int | Sequence[int]]) -> dict[str, list[int]]:
    """Return each further layer's clusters. Its name must be new to the GeoPackage, and legal in it."""
    layers = {name: [given] if isinstance(given, int) else list(given) for name, given in also.items()}
    names = [*_OWN_LAYERS, *map(str.lower, layers)]
    for name, numbers in layers.items():
        is_taken = names.count(name.lower()) > 1 or name.lower().startswith("gpkg")
        if is_taken or not numbers or not re.fullmatch(r"[^\W\d]\w*", name):
            raise OptionError(
                f"`also` cannot make the layer '{name}'. "
                "Give a new layer name of letters, digits and underscores, and at least one cluster."
            )
    return layers


def find_water(
    series: Series,
    scan: RasterLike,
    runner: Runner,
    *,
    method: str,
    model: Model | None,
    device: str,
    black: bool | None,
    also: Mapping[str, Sequence[int]],
    provenance: Provenance,
) -> Water:
    """Find the water on one sheet of a run, and tell of what went wrong."""
    sheet = _measured_while_loading(series, scan, runner, model, device)
    prompts = series.prompts_for(sheet)
    for numbers in also.values():
        for number in numbers:
            sheet.cluster_index(number)  # refuses a cluster that the sheet lacks
    finding = Finder(sheet, method, model, sheet.lacks_blue if black is None else black, device, runner)
    if sheet.grey and finding.method != "auto" and not prompts and not finding.model:
        raise InputError(
            f"{sheet.name}: is a greyscale scan, so colour cannot tell its water. Use `method='auto'`."
        )
    option_files = Provenance.of("", **provenance.options).inputs
    inputs = tuple(dict.fromkeys([*sheet.whole.raster.paths, *option_files]))
    water = Water(finding, prompts, replace(provenance, inputs=inputs), also)
    _tell_of_failures(water)
    return water


def _measured_while_loading(
    series: Series, scan: RasterLike, runner: Runner, model: Model | None, device: str
) -> Sheet:
    """Measure a sheet, and build the network meanwhile."""
    if runner.is_remote:
        return series.measure(scan, runner)
    loaded = runner.meanwhile(lambda: unet_of(model).predictor(device))
    sheet = series.measure(scan, runner)
    loaded()
    return sheet


def _tell_of_failures(water: Water) -> None:
    name = water.sheet.name
    made = zip(water.edited.prompts, water.edited.edits, strict=True)
    idle = ["at {:.0f} {:.0f}".format(*prompt.shape.bounds) for prompt, edits in made if not edits]
    pass_over(f"prompts on {Path(name).name}", idle, "nothing to add or remove there")
    if not any(water.plane[tile.slices].any() for tile in tiles(water.grid.shape)):
        log.warning("%s: no water was found. If it has some, trace it with lines in `prompts`.", name)
    elif water.warning:
        log.warning("%s: %s", name, water.warning)
