"""The options that verbs share, each defined once. Their names are those of the Python functions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from layermill.errors import InputError
from layermill.gis.addresses import Url, is_url

Decorator = Callable[[Any], Any]


class PathOrUrl(click.Path):
    """A path, or a web address whose secrets are never shown."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return Url(value) if is_url(value) else super().convert(value, param, ctx)


PATH = PathOrUrl(path_type=Path)
OUTPUT = click.Path(path_type=Path)


class NumberList(click.ParamType):
    """Numbers with commas between, such as 20,47,63."""

    name = "N[,N...]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[float]:
        try:
            return [float(part) for part in str(value).split(",")]
        except ValueError:
            self.fail(f"'{value}' is not a list of numbers such as 20,47.5,63.", param, ctx)


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, shown in this order."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def files(name: str, metavar: str) -> Decorator:
    """One or more input paths."""
    return click.argument(name, metavar=f"{metavar}...", nargs=-1, required=True, type=PATH)


def output(forms: str, *, required: bool = True) -> Decorator:
    """`-o`, with the forms that a verb writes."""
    return click.option("-o", "--output", type=OUTPUT, required=required, help=f"Where to write: {forms}.")


def _layer(command: Any, name: str) -> Any:
    return click.option("--layer", name, help="The layer to read from a vector file that has several.")(
        command
    )


def layer(command: Any) -> Any:
    """`--layer`, for a verb that takes `layer`. It replaces the one that `--area` brings."""
    command.__click_params__ = [p for p in getattr(command, "__click_params__", ()) if p.name != "area_layer"]
    return _layer(command, "layer")


def _area_layer(command: Any) -> Any:
    has_one = any(p.name == "layer" for p in getattr(command, "__click_params__", ()))
    return command if has_one else _layer(command, "area_layer")


def share_layer(given: dict[str, Any], inputs: Sequence[Path] = ()) -> None:
    """Hand `--layer` to `--area` and `--mask` if they have it. The verb keeps it for other `inputs`."""
    chosen = (area_layer := given.pop("area_layer", None)) or given.get("layer")
    if chosen is None:
        return
    from layermill.gis.vector.reader import VECTOR_SUFFIXES, OneLayer, layer_names

    def has_it(path: Path | None) -> bool:
        with suppress(InputError):  # a COCO file or a zip of chart cells has no layers
            return (
                isinstance(path, Path)
                and path.suffix.lower() in VECTOR_SUFFIXES
                and chosen in layer_names(path)
            )
        return False

    served = [name for name in ("area", "mask") if has_it(given.get(name))]
    if served and not area_layer and sum(map(has_it, inputs)) == len(served):
        given["layer"] = None
    given |= {name: OneLayer(given[name], chosen) for name in served}


crs = click.option("--crs", help="The CRS of inputs that state none, such as EPSG:32650.")
bands = click.option("--bands", help="Bands to use or name: 3,2,1 or 1-20 or red=3,green=2,blue=1,nir=4.")
mosaic = click.option(
    "--mosaic", is_flag=True, default=None, help="The files are adjoining tiles of one image."
)
nodata = click.option("--nodata", type=float, help="The stored value of missing pixels.")
product = together(
    click.option(
        "--offset", type=float, help="Add this to stored values to make 0 no reflectance, such as -1000."
    ),
    click.option("--keep-clouds", is_flag=True, default=None, help="Ignore a product's own cloud mask."),
)
area = together(
    click.option("--area", type=PATH, help="Polygons outside which nothing is used or mapped."), _area_layer
)
encoding = click.option("--encoding", help="The text encoding of a table or Shapefile, such as gbk.")
gcps = click.option(
    "--gcps", type=PATH, help="A QGIS .points file that places the image or refines its RPCs."
)
height = click.option("--height", type=float, help="Ground height in metres, for an image placed by RPCs.")
dem = click.option("--dem", type=PATH, help="A height raster, for an image placed by RPCs.")
jobs = click.option("--jobs", type=click.IntRange(min=1), help="Threads to use.  [default: all cores]")
scheduler = click.option("--scheduler", help="Run on a Dask cluster, such as tcp://HOST:8786.")
device = click.option(
    "--device", default="auto", show_default=True, help="Where networks run: cpu, cuda, mps."
)
seed = click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Random seed.")
report = click.option("--report", type=OUTPUT, help="Also write a self-contained HTML report.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
truth = click.option("--truth", type=PATH, required=True, help="The reference to score against.")

placing = together(crs, gcps, height, dem)

#: Everything that `open_raster` takes.
reading = together(bands, mosaic, nodata, product, area, placing)

#: A verb receives these as `jobs` and `executor`.
running = together(jobs, scheduler)

talking = together(
    click.option("--json", "as_json", is_flag=True, help="Print the results as JSON."),
    click.option("-v", "--verbose", is_flag=True, help="Print every figure, and more messages."),
    click.option("-q", "--quiet", is_flag=True, help="Print only errors, and a result that goes to no file."),
)

#: The options that most runs do without. The QGIS dialog folds them away.
TECHNICAL = {
    *("bands", "nodata", "offset", "keep_clouds", "crs", "gcps", "height", "dem", "layer", "area_layer"),
    *("encoding", "jobs", "scheduler", "device", "seed", "form"),
}
