"""The verbs `train` and `run`."""

import logging
from concurrent.futures import Executor
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, Provenance, name_of
from layermill.gis.parallel.runner import Progress, Runner
from layermill.scenes.descriptors.extraction import describe_photos
from layermill.scenes.identifying import identify, locate
from layermill.scenes.matching.methods import AutoMethod, GistMethod, Method
from layermill.scenes.model import Model
from layermill.scenes.photos.inventory import Sources, is_photo_list, list_photos, several
from layermill.scenes.photos.places import KINDS
from layermill.scenes.results import Found

log = logging.getLogger(__name__)

MOST_MATCHES = 100
_DEFAULTS = {"kind": "auto", "folds": 5, "top": 5, "seed": 0}


def train(
    photos: Sources,
    *,
    field: str | None = None,
    group: str | None = None,
    where: str | None = None,
    method: str | None = None,
    bank: str | None = None,
    lmnn: str | None = None,
    weights: PathLike | None = None,
    kind: str | None = None,
    folds: int | None = None,
    top: int | None = None,
    seed: int | None = None,
    add_to: PathLike | Model | None = None,
    encoding: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Model:
    """Learn sites or habitats from a folder of class folders, or from a table of `file` and `field`.

    With `add_to`, the photos join that model's references, and options that are not given stay as they were.
    """
    from layermill.scenes import training

    runner = Runner(jobs, executor, progress)
    earlier = add_to if isinstance(add_to, Model | None) else Model.open(add_to)
    options = _checked(
        (earlier.options if earlier else _DEFAULTS)
        | _given(field=field, group=group, kind=kind, folds=folds, top=top, seed=seed)
    )
    photos = several(photos)
    field, group = _columns(photos, options, field, group)
    chosen = _choose_method(method, _given(bank=bank, lmnn=lmnn), weights, earlier)
    listed = list_photos(photos, labelled=True, field=field, group=group, where=where, encoding=encoding)
    old = earlier.references if earlier else None
    training.check_size([*listed["label"], *(old.labels if old else ())], photos)
    new = training.new_photos(listed, old, runner)
    training.check_size([*new["label"], *(old.photos["label"] if old else ())], photos)
    chosen = chosen.ready(device)
    references, unreadable = training.gather_references(new, old, chosen, device, runner)
    if references is None or len(unreadable) > len(new) / 2:
        raise InputError(
            f"{name_of(photos)}: {len(unreadable)} of {len(new)} photos cannot be read, such as "
            f"{unreadable[0]['file']}: {unreadable[0]['error']}"
        )
    training.check_size(list(references.photos["label"]), photos)
    provenance = Provenance.of("scenes train", photos, add_to, method=chosen.name, where=where, **options)
    model = training.learn(references, chosen, options, unreadable, provenance, runner)
    for warning in training.warnings_about(model):
        log.warning("%s", warning)
    return model


def run(
    photos: Sources,
    *,
    model: PathLike | Model,
    top: int | None = None,
    where: str | None = None,
    weights: PathLike | None = None,
    encoding: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Found:
    """Say where each photo is from, how sure that is, and which `top` reference photos are nearest.

    `photos` are files, folders, tables with a `file` column, or (rows, columns[, 3]) arrays.
    """
    trained = model if isinstance(model, Model) else Model.open(model)
    count = _checked(trained.options | _given(top=top))["top"]
    photos = several(photos)
    listed = list_photos(photos, where=where, encoding=encoding)
    trained = trained.using(weights, device)
    facts, answers, nearest, appearance = [], [], [], []
    for part in describe_photos(listed, trained.method, device, Runner(jobs, executor, progress)):
        descriptors = part.descriptors.reshape(-1, trained.references.descriptors.shape[1])
        answer, matches = identify(trained, descriptors, count)
        facts.append(part.photos.reindex(columns=["file", "error", "time", "lon", "lat", "digest"]))
        answers.append(answer.set_axis(part.photos.index[part.photos["error"].isna()]))
        nearest.append(matches)
        appearance.append(trained.method.appearance(descriptors))
    table = pd.concat(facts).astype({"error": "string", "digest": "string"}).join(pd.concat(answers))
    table = table.join(locate(trained, table))
    first, last = (
        ["file", "label", "confidence", "known", "novelty"],
        [*table.filter(like="match_"), "digest"],
    )
    table = table[[*first, *table.columns.drop(first + last), *last]]
    provenance = Provenance.of("scenes run", photos, model, top=count, where=where)
    return Found(
        table, list(listed["source"]), np.vstack(nearest), np.vstack(appearance), trained, provenance
    )


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _columns(
    sources: list[Any], options: dict[str, Any], field: str | None, group: str | None
) -> tuple[str | None, str | None]:
    """The `field` and `group` given, else an earlier model's, where they suit this kind of source."""
    if all(map(is_photo_list, sources)):
        return options.get("field"), group if options.get("group") == "folder" else options.get("group")
    return field, "folder" if options.get("group") == "folder" else group


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    if options["kind"] not in KINDS:
        raise OptionError(f"`kind` {options['kind']} is not known. Use {' or '.join(KINDS)}.")
    if not 1 <= options["top"] <= MOST_MATCHES:
        raise OptionError(f"`top` must be from 1 to {MOST_MATCHES}, not {options['top']}.")
    if options["folds"] < 2:
        raise OptionError(f"`folds` must be 2 or more, not {options['folds']}.")
    if options["seed"] < 0:
        raise OptionError(f"`seed` must be 0 or more, not {options['seed']}.")
    return options


def _choose_method(
    name: str | None, gist_options: dict[str, str], weights: PathLike | None, earlier: Model | None
) -> Method:
    fresh: dict[str, Method] = {"auto": AutoMethod(), "gist": GistMethod()}
    if name not in (None, *fresh):
        raise OptionError(f"`method` {name} is not known. Use auto or gist.")
    method = earlier.method if earlier else fresh[name or "auto"]
    if name not in (None, method.name):
        raise OptionError(f"`add_to` keeps the model's method, {method.name}. Leave out `method`.")
    if isinstance(method, AutoMethod):
        if gist_options:
            raise OptionError("`bank` and `lmnn` belong to the gist method. Add `method='gist'`.")
        return method if weights is None else method.loading(weights)
    if weights is not None:
        raise OptionError("The gist method uses no network. Leave out `weights`.")
    if earlier and gist_options.get("bank", method.bank) != method.bank:
        raise OptionError(f"`add_to` keeps the model's bank, {method.bank}. Leave out `bank`.")
    return GistMethod(**asdict(method) | gist_options)
