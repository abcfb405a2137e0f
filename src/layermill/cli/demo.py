"""`layermill demo`."""

from pathlib import Path

import click

import layermill
from layermill.cli import options
from layermill.cli.console import Console, verb

_CREDIT = "imagery by USDA NAIP, labels from the Chesapeake Conservancy"
_OUTPUTS = {
    "land_use_layer": "landuse.gpkg",
    "land_use_report": "landuse.html",
    "chart_layers": "chart.gpkg",
    "chart_drawing": "chart.pdf",
}


@click.command()
@click.option(
    "-o", "--output", type=options.PATH, help="The folder to write to.  [default: a new layermill-demo]"
)
@options.overwrite
@verb
def demo(console: Console) -> None:
    """Map land use and compile a chart from small real samples, offline."""
    from layermill.chart.demo import demo_chart
    from layermill.gis.files import check_output

    sample = layermill.landuse.sample
    folder, overwrite = console.output or _unused_folder(console.overwrite), console.overwrite
    paths = {what: check_output(folder / name, overwrite=overwrite) for what, name in _OUTPUTS.items()}
    mapped = layermill.landuse.run(sample.IMAGE, labels=sample.LABELS, min_area=25, progress=console.progress)
    mapped.save(paths["land_use_layer"], overwrite=overwrite)
    mapped.report().text(f"Sample: {_CREDIT}.").save(paths["land_use_report"], overwrite=overwrite)
    chart = demo_chart(console.progress)
    for form in ("chart_layers", "chart_drawing"):
        chart.save(paths[form], overwrite=overwrite)
    accuracy = mapped.summary()["validation"]["overall_accuracy"]
    written = {what: str(path) for what, path in paths.items()}
    console.show({"sample": _CREDIT, "held_out_accuracy": accuracy, **written})


def _unused_folder(overwrite: bool) -> Path:
    folder, number = Path("layermill-demo"), 1
    while folder.exists() and not overwrite:
        number += 1
        folder = Path(f"layermill-demo-{number}")
    return folder
