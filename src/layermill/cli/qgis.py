"""`layermill qgis`."""

import json
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from layermill import __version__
from layermill.cli import options
from layermill.cli.console import Console, verb

_PLUGIN = Path(__file__).with_name("qgis_plugin")
#: The plugin sets these itself.
_NOT_SHOWN = {"help", "overwrite", "as_json", "verbose", "quiet"}
#: Files that QGIS cannot open as layers.
_PLAIN_FILES = {"model", "add_to", "gcps", "rules"}
#: Commands that neither read nor make data.
_NOT_IN_THE_TOOLBOX = {"qgis", "view", "demo"}
_METADATA = f"""\
[general]
name=layermill
version={__version__}
qgisMinimumVersion=3.22
description=Turn imagery, old maps, depth surveys and field photos into finished GIS layers.
about=Runs the layermill command, which is installed apart from QGIS.
author=The layermill project
hasProcessingProvider=yes
"""


@click.command()
@click.option(
    "-o", "--output", type=options.OUTPUT, default="layermill-qgis.zip", show_default=True, help="The zip."
)
@options.overwrite
@verb
def qgis(console: Console) -> None:
    """Write the QGIS plugin, which puts every verb in the Processing toolbox.

    Install it with Plugins > Manage and Install Plugins > Install from ZIP. It runs this installation of
    layermill, so write it again after an upgrade.
    """
    from layermill.gis.files import Provenance, writing

    console.expect((".zip",))
    root = click.get_current_context().find_root()
    commands = [_described(words, command) for words, command in commands_of(root.command)]
    shown = [command for command in commands if command["words"][0] not in _NOT_IN_THE_TOOLBOX]
    assert console.output is not None
    with (
        writing(console.output, Provenance("qgis"), overwrite=console.overwrite) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as plugin,
    ):
        for module in sorted(_PLUGIN.glob("*.py")):
            plugin.write(module, f"layermill_qgis/{module.name}")
        plugin.writestr("layermill_qgis/metadata.txt", _METADATA)
        plugin.writestr(
            "layermill_qgis/commands.json", json.dumps({"python": sys.executable, "commands": shown})
        )
    lines = [
        f"Wrote {console.output}, a plugin with {len(shown)} algorithms.",
        "In QGIS, choose Plugins > Manage and Install Plugins > Install from ZIP.",
    ]
    console.say({"algorithms": len(shown), "output": str(console.output)}, lines)


def commands_of(group: Any, words: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], click.Command]]:
    """Yield each command below a group, with the words that call it."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands_of(command, (*words, name))
        else:
            yield (*words, name), command


def _described(words: tuple[str, ...], command: click.Command) -> dict[str, Any]:
    shown = [_parameter(each) for each in command.params if each.name not in _NOT_SHOWN]
    return {"words": words, "help": " ".join((command.help or "").split()), "parameters": shown}


def _parameter(parameter: click.Parameter) -> dict[str, Any]:
    info = parameter.to_info_dict()
    is_option = isinstance(parameter, click.Option)
    flag = parameter.opts[-1] if is_option else None
    meaning = " ".join((info.get("help") or "").split())
    default = info["default"]
    return {
        "name": (flag or str(parameter.name)).lstrip("-").replace("-", "_").upper(),
        "flag": flag,
        "off_flag": next(iter(parameter.secondary_opts), None),
        "kind": _kind(parameter, meaning),
        "help": meaning,
        "required": parameter.required,
        "default": default if isinstance(default, str | int | float) else None,
        "several": parameter.multiple or parameter.nargs == -1,
        "choices": list(info["type"].get("choices", ())),
        "suffixes": list(dict.fromkeys(re.findall(r"\.([a-z0-9]{3,4})\b", meaning))),
        "advanced": is_option and not parameter.required and parameter.name in options.TECHNICAL,
    }


def _kind(parameter: click.Parameter, meaning: str) -> str:
    if parameter.name in ("output", "report"):
        is_folder = meaning.startswith("Where to write: a folder")
        return "output folder" if is_folder else str(parameter.name)
    if isinstance(parameter.type, click.Path):
        return "file" if parameter.name in _PLAIN_FILES else "layer"
    kinds = {
        click.types.BoolParamType: "boolean",
        click.Choice: "choice",
        click.types.IntParamType: "integer",
        click.types.FloatParamType: "number",
    }
    return next((kind for base, kind in kinds.items() if isinstance(parameter.type, base)), "text")
