"""Write reference.md from the commands and functions themselves: python docs/make_reference.py"""

import inspect
from pathlib import Path

import click

import layermill
from layermill.cli.main import main
from layermill.cli.qgis import commands_of

_INTRODUCTION = """\
# Command and Python reference

`docs/make_reference.py` writes this page from the code.

Each command is a function with the same option names. `layermill landuse segment IMAGE --scale 31 -o a.tif`
is `layermill.landuse.segment(image, scale=31).save("a.tif")`. Functions take paths, NumPy arrays and
GeoDataFrames. A result has `save(path, overwrite=False)` and `summary()`, and most have `report()`.

| In Python | Meaning |
|---|---|
| `progress` | Called with a stage's name and the share done. Returning `False` raises `Cancelled`. |
| `executor` | Any `concurrent.futures.Executor`, in place of `--scheduler`. See [large inputs](scale.md). |
| `InputError`, `OptionError` | Bad data and bad usage. Like `Cancelled`, they are a `LayermillError`. |
| The logger `layermill` | The messages that a command prints on stderr |
"""


def _options(command: click.Command) -> list[tuple[str, str]]:
    records = (parameter.get_help_record(click.Context(command)) for parameter in command.params)
    return [record for record in records if record and record[0].startswith("-")]


def _table(options: list[tuple[str, str]]) -> str:
    rows = [
        [cell.replace("|", r"\|") for cell in (f"`{name}`", " ".join(text.split()))] for name, text in options
    ]
    return "| Option | Meaning |\n|---|---|\n" + "".join(f"| {name} | {text} |\n" for name, text in rows)


def _python(path: tuple[str, ...]) -> str:
    function = getattr(getattr(layermill, path[0]) if len(path) > 1 else layermill, path[-1], None)
    if function is None:
        return ""
    parameters = [
        each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()
    ]
    return f"`layermill.{'.'.join(path)}{inspect.Signature(parameters)}`\n"


def reference() -> str:
    commands = dict(commands_of(main))
    every = [option for command in commands.values() for option in _options(command)]
    shared = [option for option in dict.fromkeys(every) if every.count(option) >= 6]
    parts = [_INTRODUCTION, "## Shared options\n", _table(shared)]
    for path, command in commands.items():
        usage = " ".join(["layermill", *path, *command.collect_usage_pieces(click.Context(command))])
        own = [option for option in _options(command) if option not in shared]
        common = [
            f"`{name.split()[0].rstrip(',')}`" for name, text in _options(command) if (name, text) in shared
        ]
        parts += [
            f"## {' '.join(path)}\n",
            inspect.cleandoc(command.help) + "\n",
            f"`{usage}`\n",
            _python(path),
        ]
        parts += [_table(own) if own else "", f"Also {', '.join(common)}.\n" if common else ""]
    return "\n".join(part for part in parts if part)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), "utf-8")
