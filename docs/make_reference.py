"""Write reference.md and python/ from the commands and docstrings: python docs/make_reference.py"""

import inspect
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import FunctionType, ModuleType

import click
from docstring_parser import numpydoc

import layermill
from layermill.cli.main import main
from layermill.cli.qgis import commands_of
from layermill.learn.modelfile import StoredModel
from layermill.report.result import Result

WORKFLOWS = ("landuse", "chart", "water", "buildings", "scenes")
_GENERATED = "<!-- docs/make_reference.py writes this page from the source. Do not edit it. -->\n"
_COMMANDS = """\
# Commands

This page lists every command with its options, as `--help` does. Each workflow's command is also a
[Python function](python/layermill.md) with the same name and options.
"""
_PYTHON = """\
# layermill

Each command is a function with the same option names. The command
`layermill landuse segment IMAGE --scale 31 -o a.tif` is
`layermill.landuse.segment(image, scale=31).save("a.tif")` in Python. The functions take paths, NumPy arrays,
GeoDataFrames, open rasterio datasets and xarray arrays.
They return [a result](#result), which shows as a picture in a notebook. They never print,
but send their messages to the logger `layermill`. In place of `--scheduler`, they take any
`concurrent.futures.Executor` as [`executor`](../scale.md).

This page has what the workflows share. Each has its own page too: [landuse](landuse.md), [chart](chart.md),
[water](water.md), [buildings](buildings.md) and [scenes](scenes.md). A type that has no entry on these pages,
such as `Plane`, is internal, and may change from one release to the next.
"""
#: Of what every result and model has, these are for users. The rest is how a workflow fills them in.
_SHARED_MEMBERS = ("save", "summary", "report", "to_xarray", "load")


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [
        "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in row) + " |\n" for row in rows
    ]
    return f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|\n{''.join(lines)}" if lines else ""


def _options(command: click.Command) -> list[tuple[str, str]]:
    records = (parameter.get_help_record(click.Context(command)) for parameter in command.params)
    return [record for record in records if record and record[0].startswith("-")]


def _option_table(options: list[tuple[str, str]]) -> str:
    return _table(("Option", "Meaning"), ((f"`{name}`", text) for name, text in options))


def _commands_page() -> Iterator[str]:
    commands = dict(commands_of(main))
    every = [option for command in commands.values() for option in _options(command)]
    shared = [option for option in dict.fromkeys(every) if every.count(option) >= 6]
    yield from (_COMMANDS, "## Shared options\n", _option_table(shared))
    for path, command in commands.items():
        yield f"## {' '.join(path)}\n"
        yield inspect.cleandoc(command.help) + "\n"
        usage = " ".join(["layermill", *path, *command.collect_usage_pieces(click.Context(command))])
        yield f"```text\n{usage}\n```\n"
        yield _option_table([option for option in _options(command) if option not in shared])
        flags = [name.split()[0].rstrip(",") for name, text in _options(command) if (name, text) in shared]
        if flags:
            yield f"It also takes the [shared options](#shared-options) `{'`, `'.join(flags)}`.\n"
        if path[0] in WORKFLOWS:
            yield f"In Python it is [`{'.'.join(path)}`](python/{path[0]}.md#{path[1]}).\n"


def _signature(name: str, thing: object) -> str:
    parameters = inspect.signature(thing).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`\n"


def _docstring(thing: object) -> Iterator[str]:
    text, _, examples = inspect.getdoc(thing).partition("Examples\n--------\n")
    parsed = numpydoc.parse(text)
    yield from (f"{part}\n" for part in (parsed.short_description, parsed.long_description) if part)
    for heading in ("Parameter", "Attribute"):
        entries = [
            each for each in parsed.params if (each.args[0] == "attribute") == (heading == "Attribute")
        ]
        rows = ((f"`{each.arg_name}`", each.type_name or "", each.description or "") for each in entries)
        yield _table((heading, "Type", "Meaning"), rows)
    for each in parsed.meta:
        if each not in parsed.params:
            kind = f" `{each.type_name}`" if getattr(each, "type_name", None) else ""
            meaning = f": {each.description}" if each.description else ""
            yield f"**{each.args[0].replace('_', ' ').capitalize()}**{kind}{meaning}\n"
    if examples:
        yield "**Example**\n"
        yield re.sub(r"^>>>.*(\n.+)*", r"```pycon\n\g<0>\n```", examples.strip(), flags=re.MULTILINE) + "\n"


def _members(kind: type) -> dict[str, object]:
    """Return a class's own documented methods and properties, without those of `Result` and `StoredModel`."""
    bases = (Result, StoredModel)
    found = {}
    for owner in reversed(kind.__mro__):
        if owner.__module__.startswith("layermill"):
            found |= {name: member for name, member in vars(owner).items() if not name.startswith("_")}
    if kind in bases:
        return {name: found[name] for name in _SHARED_MEMBERS if name in found}
    inherited = {name for base in bases if issubclass(kind, base) for name in dir(base)}
    listed = {each.arg_name for each in numpydoc.parse(inspect.getdoc(kind)).params}
    wanted = found.keys() - inherited - listed - {"title"}
    chosen = _is_for_users if issubclass(kind, Result) else _documented_function
    return {name: each for name, each in found.items() if name in wanted and chosen(each)}


def _documented_function(member: object) -> FunctionType | None:
    """Return the function behind a method or a property, if it has a docstring."""
    inner = (getattr(member, way) for way in ("fget", "func", "__func__") if hasattr(member, way))
    function = next(inner, member)
    return function if inspect.isfunction(function) and function.__doc__ else None


def _is_for_users(member: object) -> bool:
    """Leave out what only the workflow calls: it has unexplained parameters, or gives an inner type."""
    function = _documented_function(member)
    if function is None:
        return False
    signature = inspect.signature(function)
    if len(signature.parameters) > 1:
        return "Parameters\n" in function.__doc__
    return "layermill." not in repr(signature.return_annotation)


def _class(name: str, kind: type) -> Iterator[str]:
    if "Parameters\n---" in kind.__doc__:  # the others are made by the verbs
        yield _signature(name, kind)
    yield from _docstring(kind)
    if issubclass(kind, Result) and kind is not Result:
        model = " and of [a stored model](layermill.md#storedmodel)" * issubclass(kind, StoredModel)
        suffixes = [*kind.forms, *[".parquet"] * (".gpkg" in kind.forms)]
        forms = f" `save` writes `{'`, `'.join(suffixes)}`." if suffixes else ""
        yield f"It has the methods of [every result](layermill.md#result){model}.{forms}\n"
    members = _members(kind)
    values = {key: each for key, each in members.items() if isinstance(each, property | cached_property)}
    yield _table(("Property", "Meaning"), ((f"`{key}`", each.__doc__) for key, each in values.items()))
    for key in members:
        if key not in values:
            yield f"#### {kind.__name__}.{key}\n"
            yield _signature(key, getattr(kind, key))
            yield from _docstring(getattr(kind, key))


def _python_page(introduction: str, things: dict[str, object]) -> Iterator[str]:
    yield introduction
    functions = {name: thing for name, thing in things.items() if inspect.isfunction(thing)}
    yield "## Functions\n"
    for name, function in functions.items():
        yield from (f"### {function.__name__}\n", _signature(name, function), *_docstring(function))
    yield "## Classes\n"
    taken = {function.__name__ for function in functions.values()}
    for name, kind in things.items():
        if inspect.isclass(kind):
            # `change` and `Change` would have one anchor.
            yield f"### {kind.__name__}{' (class)' * (kind.__name__.lower() in taken)}\n"
            yield from _class(name, kind)


def _exported(module: ModuleType) -> dict[str, object]:
    return {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}


def reference() -> dict[str, str]:
    """Return the text of each page, by its path in docs/."""
    shared = (
        _exported(layermill) | _exported(layermill.workbench) | {"Result": Result, "StoredModel": StoredModel}
    )
    pages = {"reference.md": _commands_page(), "python/layermill.md": _python_page(_PYTHON, shared)}
    for name in WORKFLOWS:
        module = getattr(layermill, name)
        introduction = (
            f"# {module.__name__}\n\n{module.__doc__} [The guide](../{name}.md) shows how to use it.\n"
        )
        pages[f"python/{name}.md"] = _python_page(introduction, _exported(module))
    return {path: "\n".join(filter(None, [*parts, _GENERATED])) for path, parts in pages.items()}


if __name__ == "__main__":
    for path, text in reference().items():
        (Path(__file__).parent / path).write_text(text, "utf-8")
