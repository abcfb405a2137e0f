"""What every verb's signature promises: each option is named, documented and spelt right."""

import inspect
import sys
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any, ParamSpec, TypeVar, get_args

import lazy_loader

from layermill.gis.addresses import Url, is_url
from layermill.gis.notes import collecting_notes

Parameters = ParamSpec("Parameters")
Outcome = TypeVar("Outcome")

#: Options that mean the same in every verb, as numpydoc entries: the type, then the meaning.
SHARED_OPTIONS = {
    "bands": (
        "str, sequence or mapping, optional",
        "Bands to use or to name, counted from 1: ``[3, 2, 1]``, ``'1-20'`` or ``'red=3,nir=4'``.",
    ),
    "mosaic": ("bool, optional", "Several files are adjoining tiles of one image."),
    "nodata": ("float, optional", "The stored value of missing pixels, in place of the declared one."),
    "offset": (
        "float, optional",
        "What to add to the stored values so that 0 is no reflectance, such as -1000 for recent Sentinel-2.",
    ),
    "keep_clouds": ("bool, optional", "Do not apply a satellite product's own cloud mask."),
    "crs": ("str or CRS, optional", "The CRS of inputs that state none, such as ``'EPSG:32650'``."),
    "area": ("path or GeoDataFrame, optional", "Polygons outside which nothing is used or mapped."),
    "gcps": ("path, optional", "A QGIS ``.points`` file that places the image or refines its RPCs."),
    "height": ("float, optional", "The ground's height in metres, for an image placed by RPCs."),
    "dem": ("path, optional", "A raster of heights in metres, for an image placed by RPCs."),
    "layer": ("str, optional", "The layer to read from a vector file that has several."),
    "encoding": ("str, optional", "The text encoding of a table or Shapefile, such as ``'gbk'``."),
    "seed": ("int", "The seed of all random choices."),
    "device": ("str", "Where networks run: ``'auto'``, ``'cpu'``, ``'cuda'`` or ``'mps'``."),
    "jobs": ("int, optional", "The number of threads. The default is all cores."),
    "executor": ("concurrent.futures.Executor, optional", "Where tasks run, such as a Dask cluster."),
    "progress": (
        "callable, optional",
        "Called with a stage's name and the share of it that is done. Returning False cancels.",
    ),
}


def verb(function: Callable[Parameters, Outcome]) -> Callable[Parameters, Outcome]:
    """Make a function one of layermill's verbs.

    The keys of a ``**options: Unpack[SomeTypedDict]`` parameter become named keywords that default to None,
    so that `help` shows them and any other keyword is an error. The `SHARED_OPTIONS` that the docstring
    leaves out are added to it under "Other Parameters".

    Parameters
    ----------
    function : callable
        A function with a numpydoc docstring that has an "Examples" section.

    Returns
    -------
    callable
        The same function. It raises `TypeError` for a keyword that it does not know.
    """
    signature = _spelt_out(inspect.signature(function))

    call: Callable[..., Outcome] = function

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Outcome:
        for name in keywords:
            if name not in signature.parameters:
                raise TypeError(_unknown_keyword(function.__name__, name, signature))
        with collecting_notes():
            return call(*map(_as_source, arguments), **{name: _as_source(v) for name, v in keywords.items()})

    vars(checked)["__signature__"] = signature
    checked.__doc__ = _with_shared_options(inspect.getdoc(function) or "", signature)
    return checked


def _as_source(value: Any) -> Any:
    """Hide a web address from messages, and replace an open rasterio dataset by its file if it has one."""
    if type(value) in (list, tuple):
        return type(value)(map(_as_source, value))
    if is_url(value):
        return Url(value)
    if type(value).__name__ == "DatasetReader" and is_url(value.name):
        return Url(value.name)
    if type(value).__name__ == "DatasetReader" and Path(value.name).is_file() and not value.options:
        return Path(value.name)
    return value


def _spelt_out(signature: inspect.Signature) -> inspect.Signature:
    named: dict[str, inspect.Parameter] = {}
    for parameter in signature.parameters.values():
        if parameter.kind is not parameter.VAR_KEYWORD:
            named[parameter.name] = parameter
            continue
        (options,) = get_args(parameter.annotation)
        keys: dict[str, Any] = options.__annotations__
        for name, kind in keys.items():
            named[name] = inspect.Parameter(name, parameter.KEYWORD_ONLY, default=None, annotation=kind)
    return signature.replace(parameters=list(named.values()))


def _unknown_keyword(verb_name: str, keyword: str, signature: inspect.Signature) -> str:
    similar = get_close_matches(keyword, signature.parameters, n=1)
    hint = f"Did you mean '{similar[0]}'?" if similar else f"It takes {', '.join(signature.parameters)}."
    return f"{verb_name}() got an unexpected keyword argument '{keyword}'. {hint}"


def _with_shared_options(docstring: str, signature: inspect.Signature) -> str:
    entries = [
        f"{name} : {kind}\n    {meaning}\n"
        for name, (kind, meaning) in SHARED_OPTIONS.items()
        if name in signature.parameters and f"\n{name} : " not in docstring
    ]
    if not entries:
        return docstring
    examples = "Examples\n--------\n"
    return docstring.replace(examples, f"Other Parameters\n----------------\n{''.join(entries)}\n{examples}")


def attach_verbs(package: str, submod_attrs: dict[str, list[str]]) -> tuple[Any, Any, list[str]]:
    """Export a workflow's names, importing each module when one of its names is first used.

    Parameters
    ----------
    package : str
        The workflow's ``__name__``.
    submod_attrs : dict
        The public names of each module.

    Returns
    -------
    tuple
        The package's ``__getattr__``, ``__dir__`` and ``__all__``.
    """
    sys.modules[package].__class__ = _Workflow
    return lazy_loader.attach(package, submod_attrs=submod_attrs)


class _Workflow(ModuleType):
    """Python binds each imported module to its package, so `change.py` would hide the verb `change`."""

    def __setattr__(self, name: str, value: object) -> None:
        if not (isinstance(value, ModuleType) and name in self.__all__):
            super().__setattr__(name, value)
