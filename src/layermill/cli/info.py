"""`layermill info`."""

from pathlib import Path
from typing import Any

import click

import layermill
from layermill.cli import options
from layermill.cli.console import Console, verb

_MOST_BANDS_SHOWN = 16


@click.command()
@options.files("paths", "FILE")
@options.reading
@options.layer
@options.encoding
@verb
def info(console: Console, paths: tuple[Path, ...], **reading: Any) -> None:
    """Say what files hold and how they will be read."""
    described = [layermill.info(path, **reading) for path in paths]
    for facts in [] if console.as_json else described:
        if facts["kind"] == "raster" and len(bands := facts.get("bands", [])) > _MOST_BANDS_SHOWN:
            del facts["bands"]
            facts["first_and_last_bands"] = bands[:3] + bands[-3:]
    console.show(described[0] if len(described) == 1 else [*described])
