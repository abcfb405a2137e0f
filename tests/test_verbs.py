"""Every verb keeps one contract, in Python and on the command line."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

import click
import pytest

import layermill
from layermill.cli.main import main
from layermill.learn.modelfile import StoredModel
from layermill.report.result import Result

WORKFLOWS = ["landuse", "chart", "water", "buildings", "scenes"]
COMMANDS = {
    f"{workflow} {name}": command
    for workflow in WORKFLOWS
    for name, command in main.get_command(None, workflow).commands.items()
} | {"info": main.get_command(None, "info")}
PACKAGE = Path(layermill.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if re.search(r"^ *>>> ", path.read_text("utf-8"), re.MULTILINE)
]
# These say how a command saves and prints, which a Python caller does with the result.
COMMAND_ONLY = {"output", "report", "overwrite", "as_json", "verbose", "quiet", "form", "area_layer"}

each_verb = pytest.mark.parametrize("name", COMMANDS)


def function_of(name):
    found = layermill
    for part in name.split():
        found = getattr(found, part)
    return found


def parameters_of(name):
    return inspect.signature(function_of(name)).parameters


def options_of(name):
    options = (each for each in COMMANDS[name].params if isinstance(each, click.Option))
    return [option for option in options if option.name not in COMMAND_ONLY]


@each_verb
def test_the_signature_hides_nothing(name):
    signature = inspect.signature(function_of(name))
    assert all(each.kind is not each.VAR_KEYWORD for each in signature.parameters.values())
    assert all(each.annotation is not each.empty for each in signature.parameters.values())
    returned = signature.return_annotation
    assert not {Any, "Any", signature.empty} & {returned, *(get_args(returned) if name != "info" else ())}


@each_verb
def test_an_unknown_keyword_is_an_error_that_names_it(name):
    with pytest.raises(TypeError, match="tolerence"):
        function_of(name)("a.tif", tolerence=5)


@each_verb
def test_help_is_enough_to_use_it(name):
    docstring = inspect.getdoc(function_of(name))
    entries = re.findall(r"^([\w, ]+) : .*\n    \S", docstring, re.MULTILINE)
    assert set(", ".join(entries).split(", ")) >= set(parameters_of(name))
    assert "\nReturns\n---" in docstring
    examples = doctest.DocTestParser().get_examples(docstring)
    run = "".join(example.source for example in examples if not example.options.get(doctest.SKIP))
    assert f"{name.split()[-1]}(" in run


@each_verb
def test_each_flag_is_a_keyword(name):
    flags = {{"scheduler": "executor"}.get(option.name, option.name) for option in options_of(name)}
    assert flags <= set(parameters_of(name))


@each_verb
def test_the_defaults_shown_are_those_of_the_function(name):
    parameters = parameters_of(name)
    context = click.Context(COMMANDS[name])
    for option in options_of(name):
        if option.name not in parameters or option.is_flag:
            continue
        default = parameters[option.name].default
        if default in (None, inspect.Parameter.empty, ()):
            continue
        shown = re.search(r"default: ([^\];]+)", option.get_help_record(context)[1])
        assert shown, f"{option.name} does not show its default"
        assert type(default)(shown[1]) == default, option.name


def test_an_error_names_the_keyword_in_python_and_the_flag_in_a_command(cli, geotiff, tmp_path):
    image = geotiff([[1, 2], [3, 4]])
    with pytest.raises(layermill.OptionError, match="object_size") as python:
        layermill.landuse.segment(image, scale=5, object_size=9)
    assert "--" not in str(python.value)
    arguments = ["--scale", 5, "--object-size", 9, "-o", tmp_path / "ids.tif"]
    assert "--object-size" in cli("landuse", "segment", image, *arguments, status=2).stderr


def test_the_library_never_spells_a_flag():
    # The workbench writes out the commands that repeat its work.
    library = (path for path in PACKAGE.rglob("*.py") if not {"cli", "workbench"} & set(path.parts[-3:]))
    assert [path.name for path in library if re.search(r"[ \"`]--[a-z]{3}", path.read_text("utf-8"))] == []


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_results_and_models_share_one_contract(workflow):
    package = getattr(layermill, workflow)
    assert issubclass(package.Model, StoredModel)
    for verb_name, class_name in [("score", "Score"), ("change", "Change")]:
        assert verb_name not in package.__all__ or issubclass(getattr(package, class_name), Result)


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_a_module_never_hides_the_verb_of_its_name(workflow):
    package = getattr(layermill, workflow)
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
    assert not any(inspect.ismodule(getattr(package, name)) for name in package.__all__)


def test_no_folder_holds_more_than_fifteen_modules():
    sizes = {init.parent: len(list(init.parent.glob("[!_]*.py"))) for init in PACKAGE.rglob("__init__.py")}
    assert {folder.name: size for folder, size in sizes.items() if size > 15} == {}


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples_run(module, tmp_path, monkeypatch):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    runner = doctest.DocTestRunner(optionflags=flags, verbose=False)
    for examples in doctest.DocTestFinder().find(import_module(module), extraglobs={"layermill": layermill}):
        folder = tmp_path / examples.name
        folder.mkdir()
        monkeypatch.chdir(folder)
        runner.run(examples)
    assert runner.failures == 0
