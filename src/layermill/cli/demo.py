"""`layermill demo`."""

import filecmp
import gc
import logging
import shutil
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import layermill
from layermill.cli import options
from layermill.cli.console import Console, verb
from layermill.errors import listing

log = logging.getLogger(__name__)

SAMPLES = Path(__file__).parents[1] / "samples"
_CREDITS = {
    "landuse": "imagery by USDA NAIP, labels from the Chesapeake Conservancy",
    "chart": "depths of Juan de Fuca Strait, from matplotlib's sample data",
    "water": "a made-up map, like those on which the network was trained",
    "buildings": "Banepa, Nepal, from OpenAerialMap by way of HOT, under CC BY 4.0",
    "scenes": "made-up photos",
}
_OUTPUTS = {
    "land_use_layer": "landuse.gpkg",
    "land_use_report": "landuse.html",
    "chart_layers": "chart.gpkg",
    "chart_drawing": "chart.pdf",
    "chart_report": "chart.html",
    "water_layers": "water.gpkg",
    "water_report": "water.html",
    "buildings_layer": "buildings.gpkg",
    "buildings_report": "buildings.html",
    "scenes_layers": "scenes.gpkg",
    "scenes_report": "scenes.html",
}


@click.command()
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT,
    help="The folder to write to.  [default: a new layermill-demo, or with --samples layermill-samples]",
)
@click.option("--samples", is_flag=True, help="Only copy out the samples, for the tutorials.")
@options.overwrite
@verb
def demo(console: Console, samples: bool) -> None:
    """Run all five workflows on small samples, offline."""
    if samples:
        _copy_samples(console)
    else:
        _run_workflows(console)


def _copy_samples(console: Console) -> None:
    """Copy the samples. Each tutorial starts with this, so files that are there already stay."""
    from layermill.gis.files import check_output

    folder = console.output or Path("layermill-samples")
    copies = {path: folder / path.relative_to(SAMPLES) for path in SAMPLES.rglob("*") if path.is_file()}
    wanted = {
        path: check_output(copy, overwrite=console.overwrite)
        for path, copy in copies.items()
        if console.overwrite or not copy.is_file()
    }
    for path, copy in wanted.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    lines = [f"The samples are in {folder}. CREDITS.md there says where they come from."]
    if edited := [copy.name for path, copy in copies.items() if not filecmp.cmp(path, copy, shallow=False)]:
        lines.append(f"Kept your versions of {listing(edited)}. Add --overwrite to replace them.")
    console.say({"samples": str(folder)}, lines)


def _run_workflows(console: Console) -> None:
    from layermill.gis.files import check_output

    folder = console.output or _unused_folder(console.overwrite)
    paths = {
        what: check_output(folder / name, overwrite=console.overwrite) for what, name in _OUTPUTS.items()
    }
    log.info("Running five workflows. The first time, they compile for this computer.")
    summaries = _side_by_side(folder, console)
    accuracy = summaries["landuse"]["validation"]["overall_accuracy"]
    written = {what: str(path) for what, path in paths.items()}
    lines = [
        f"Wrote a GeoPackage for QGIS and a report for your browser of each workflow, in {folder}:",
        *(f"  {name + '.gpkg':<15} {name + '.html':<15} {credit}" for name, credit in _CREDITS.items()),
        "The chart is also drawn in chart.pdf.",
        "To follow the tutorials, copy out the samples: layermill demo --samples",
    ]
    console.say({"sample": _CREDITS["landuse"], "held_out_accuracy": accuracy, **written}, lines)


def _unused_folder(overwrite: bool) -> Path:
    folder, number = Path("layermill-demo"), 1
    while folder.exists() and not overwrite:
        number += 1
        folder = Path(f"layermill-demo-{number}")
    return folder


def _side_by_side(folder: Path, console: Console) -> dict[str, dict[str, Any]]:
    """Run the workflows in processes, because the threads of one process take turns to compile."""
    from concurrent.futures import ProcessPoolExecutor, as_completed
    from multiprocessing import get_context

    from layermill.gis.parallel.runner import available_cores

    workers = min(available_cores(), len(WORKFLOWS))
    with ProcessPoolExecutor(workers, get_context("spawn"), _start_worker) as pool:
        running = {name: pool.submit(_run_one, name, folder, console.overwrite) for name in WORKFLOWS}
        for done, _ in enumerate(as_completed(running.values()), 1):
            if console.progress:
                console.progress("Running the workflows", done / len(running))
    return {name: task.result() for name, task in running.items()}


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback
    logging.disable(logging.WARNING)  # the reports hold what is worth knowing
    gc.disable()  # it is short-lived, and collecting slows its imports


def _run_one(name: str, folder: Path, overwrite: bool) -> dict[str, Any]:
    result = WORKFLOWS[name](SAMPLES / name)
    for path in (folder / file for file in _OUTPUTS.values() if Path(file).stem == name):
        saved = result.report().text(f"Sample: {_CREDITS[name]}.") if path.suffix == ".html" else result
        saved.save(path, overwrite=overwrite)
    gc.freeze()  # spares the collection at exit
    return result.summary()


def _landuse(sample: Path) -> Any:
    return layermill.landuse.run(sample / "naip.tif", labels=sample / "labels.geojson", min_area=25)


def _chart(sample: Path) -> Any:
    levels = [20, 50, 100, 200, 500]
    return layermill.chart.run(sample / "strait.gpkg", scale=650_000, levels=levels, max_gap=8000)


def _water(sample: Path) -> Any:
    return layermill.water.run(sample / "sheet_1890.tif")


def _buildings(sample: Path) -> Any:
    return layermill.buildings.run(sample / "town.tif")


def _scenes(sample: Path) -> Any:
    model = layermill.scenes.train(sample / "labelled", method="gist")  # the default method downloads
    return layermill.scenes.run(sample / "new", model=model)


#: The slowest come first, so that the processes end together.
WORKFLOWS: dict[str, Callable[[Path], Any]] = {
    "chart": _chart,
    "landuse": _landuse,
    "buildings": _buildings,
    "water": _water,
    "scenes": _scenes,
}
