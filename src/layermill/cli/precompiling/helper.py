"""A process that compiles each kernel named on its input, and prints a line whenever it is ready for one."""

import ast
import gc
import json
import sys
from pkgutil import resolve_name
from typing import Any

import click
import numba
import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype


def describe_type(kind: Any) -> Any:
    """Put a numba type in JSON's terms."""
    if isinstance(kind, types.Array):
        return {"array": str(as_dtype(kind.dtype)), "form": [kind.ndim, kind.layout, not kind.mutable]}
    if isinstance(kind, types.NamedTuple | types.NamedUniTuple):
        name = f"{kind.instance_class.__module__}:{kind.instance_class.__name__}"
        return {"tuple": name, "fields": list(map(describe_type, kind.types))}
    if isinstance(kind, types.Tuple | types.UniTuple):
        return list(map(describe_type, kind.types))
    return str(kind)


def parse_type(described: Any) -> Any:
    """Undo `describe_type`."""
    match described:
        case {"array": dtype, "form": form}:
            spelled = ast.literal_eval(dtype) if dtype.startswith(("[", "{")) else dtype
            return types.Array(numba.from_dtype(np.dtype(spelled)), *form)
        case {"tuple": name, "fields": fields}:
            return types.BaseTuple.from_types(parse_type(fields).types, resolve_name(name))
        case "NumPyRandomGeneratorType":
            return numba.typeof(np.random.default_rng())
        case list():
            return types.BaseTuple.from_types(list(map(parse_type, described)))
    return getattr(types, described)


def main() -> None:
    """Compile until the input ends."""
    gc.disable()  # it is short-lived
    click.echo()
    for row in map(json.loads, sys.stdin):
        resolve_name(row["kernel"]).entry.compile(tuple(map(parse_type, row["arguments"])))
        click.echo()


if __name__ == "__main__":
    main()
