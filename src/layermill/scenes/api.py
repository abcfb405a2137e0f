"""The verbs: `group` a pile, `train` on labelled photos, `run` on new ones, and `score` the result."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import Executor

from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, Provenance, name_of
from layermill.gis.notes import pass_over
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.vector.tables import is_table
from layermill.gis.verbs import verb
from layermill.scenes.descriptors.extraction import describe_photos
from layermill.scenes.encoders.loading import sort_weights
from layermill.scenes.groups import Groups
from layermill.scenes.matching.methods import (
    AutoMethod,
    HabitatMethod,
    Method,
    choose_method,
    may_use_siglip,
    pile_method,
)
from layermill.scenes.matching.references import References, gather_references
from layermill.scenes.matching.selection import add_siglip
from layermill.scenes.model import Model, TrainingOptions
from layermill.scenes.named_classes import NamedClasses
from layermill.scenes.naming.classes import Classes, are_words, descriptions_for, read_classes
from layermill.scenes.photos.inventory import Sources, as_list, list_photos
from layermill.scenes.photos.labels import label_key
from layermill.scenes.photos.pairing import UNPAIRED, pair_photos
from layermill.scenes.photos.places import find_places
from layermill.scenes.results import Predictions
from layermill.scenes.scoring import Score, model_labels, prediction_table

log = logging.getLogger(__name__)


@verb
def train(
    photos: Sources,
    *,
    field: str | None = None,
    group: str | None = None,
    where: str | None = None,
    classes: Classes | None = None,
    method: str | None = None,
    bank: str | None = None,
    lmnn: str | None = None,
    weights: PathLike | Sequence[PathLike] | None = None,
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
    """Learn sites or habitats from labelled photos.

    Cross-validation, which holds out whole sites or visits, scores the model and calibrates its confidence.
    An option that is left as None takes the value that the model `add_to` has, or else the default below.

    Parameters
    ----------
    photos : path, DataFrame or sequence of these
        A folder with one folder for each class, or a table with a ``file`` column and a column of labels.
        A table's ``lon``, ``lat`` (WGS 84 degrees), ``date`` and ``time`` come before a photo's EXIF.
    field : str, optional
        The table's column of labels. The default is ``'label'``.
    group : str, optional
        The table's column of sites or visits, whose photos are held out together, or ``'folder'`` for the
        folders inside each class's folder. By default, groups follow from times and positions.
    where : str, optional
        Use only the rows of a table that have this value, such as ``'split=train'``.
    classes : path or mapping, optional
        Descriptions of the labels: a table with the columns ``class`` and ``description``, or a mapping.
    method : {'auto', 'gist'}, optional
        The default, ``'auto'``, uses DINOv2, and for habitats also SigLIP 2 and the class names.
        ``'gist'`` is the paper's method.
    bank : {'half-peak', 'classic'}, optional
        The Gabor filter bank of the gist method. The default is ``'half-peak'``.
    lmnn : {'kernel', 'linear', 'weighted'}, optional
        The gist method's form of large-margin nearest neighbour. The default is ``'kernel'``.
    weights : path or sequence of paths, optional
        Weights of DINOv2, SigLIP 2 or both, each as a Hugging Face name or a folder.
        The defaults are the published ones. With DINOv2's alone, SigLIP 2 is not used.
    kind : {'auto', 'sites', 'habitats'}, optional
        Whether the classes are places. The default, ``'auto'``, decides from the photos' positions.
    folds : int, optional
        The number of cross-validation folds. The default is 5.
    top : int, optional
        How many nearest reference photos `run` lists and, with the gist method, how many vote.
        The default is 5.
    seed : int, optional
        The seed of all random choices. The default is 0.
    add_to : path or Model, optional
        A model whose reference photos and options are kept. Only the photos that it lacks are read.

    Returns
    -------
    Model
        The model, with its validation scores. Write it with ``.save("sites.model")``.

    Examples
    --------
    Upright streaks stand in for photos of reeds, and level ones for ripples.

    >>> from pathlib import Path
    >>> import numpy as np
    >>> from PIL import Image
    >>> from layermill import scenes
    >>> rng = np.random.default_rng(0)
    >>> for label, shape in {"reeds": (4, 64), "ripples": (64, 4)}.items():
    ...     Path("photos", label).mkdir(parents=True)
    ...     for number in range(4):
    ...         streaks = Image.fromarray(rng.integers(256, size=shape, dtype="uint8"))
    ...         streaks.resize((64, 64)).save(f"photos/{label}/{number}.png")
    >>> model = scenes.train("photos", method="gist", top=3)
    >>> model.summary()["validation"]["accuracy"]
    1.0
    >>> model.save("habitats.model")
    """
    runner = Runner(jobs, executor, progress)
    base = None if add_to is None else Model.load(add_to)
    options = base.options if base else TrainingOptions()
    options = options.updated(field=field, group=group, kind=kind, folds=folds, top=top, seed=seed)
    given = sort_weights(weights)
    chosen = choose_method(method, bank=bank, lmnn=lmnn, weights=given, base=base.method if base else None)
    described = read_classes(classes, encoding) if classes else {}

    sources = as_list(photos)
    field, group = options.columns_for(sources, field, group)
    inventory = list_photos(sources, labelled=True, field=field, group=group, where=where, encoding=encoding)
    references, chosen, unreadable = gather_references(
        inventory, base.references if base else None, chosen, device, runner, name=name_of(sources)
    )
    if isinstance(chosen, HabitatMethod):
        chosen = chosen.naming(references.labels, described)
    elif (
        isinstance(chosen, AutoMethod) and not base and _names_may_help(references, options, described, given)
    ):
        chosen = HabitatMethod.of(descriptions_for(references.labels, described), given, chosen).loaded(
            device
        )
        references = add_siglip(references, chosen, device, runner)
    _note_unused(described, references, chosen)

    recorded = {"method": chosen.name, "where": where, **options.settings()}
    provenance = Provenance.of("scenes train", sources, add_to, _table_of(classes), **recorded)
    model = Model.fit(references, chosen, options, unreadable, provenance, runner)
    for warning in model.warnings():
        log.warning("%s", warning)
    return model


def _names_may_help(
    references: References, options: TrainingOptions, described: dict[str, list[str]], weights: dict[str, str]
) -> bool:
    """Sites are told apart by their details, and so are classes of unknown kind that have only codes."""
    kind, _ = find_places(references.photos, references.classes, options.kind)
    has_words = bool(described) or are_words(references.labels)
    return may_use_siglip(weights) and (kind == "habitats" or (kind == "unknown" and has_words))


def _note_unused(described: dict[str, list[str]], references: References, method: Method) -> None:
    if not isinstance(method, HabitatMethod):
        pass_over("descriptions", described, "this model does not use names")
        return
    labels = set(map(label_key, references.labels))
    pass_over("descriptions", (name for name in described if label_key(name) not in labels), "no such label")


def _table_of(classes: Classes | None) -> PathLike | None:
    return classes if isinstance(classes, str | os.PathLike) and is_table(classes) else None


@verb
def run(
    photos: Sources,
    *,
    model: PathLike | Model | None = None,
    classes: Classes | None = None,
    top: int | None = None,
    where: str | None = None,
    weights: PathLike | Sequence[PathLike] | None = None,
    encoding: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Predictions:
    """Say where each photo is from, how sure that is, and which reference photos say so.

    Parameters
    ----------
    photos : path, DataFrame, array or sequence of these
        Photo files, folders of them, tables with a ``file`` column, or arrays of shape (rows, columns)
        or (rows, columns, 3). An unreadable photo gets a row with the reason under ``error``.
    model : path or Model, optional
        A model from `train`.
    classes : str, path, sequence or mapping, optional
        In place of a model, the classes' names in any language, such as ``'marsh,open water'``. A mapping,
        or a table with the columns ``class`` and ``description``, also describes them.
    top : int, optional
        How many nearest reference photos are listed and, with the gist method, how many vote.
        The default is the model's.
    where : str, optional
        Use only the rows of a table that have this value, such as ``'split=test'``.
    weights : path or sequence of paths, optional
        Weights of DINOv2, SigLIP 2 or both, each as a Hugging Face name or a folder.
        The default is where this computer last saw the model's, or else the published ones.

    Returns
    -------
    Predictions
        Its ``table`` has a row for each photo. Write it with ``.save("found.csv")``, or as a workbook, a
        GeoPackage or a folder of sorted copies.

    Examples
    --------
    >>> from pathlib import Path
    >>> import numpy as np
    >>> from PIL import Image
    >>> from layermill import scenes
    >>> rng = np.random.default_rng(0)
    >>> def streaks(shape):
    ...     return Image.fromarray(rng.integers(256, size=shape, dtype="uint8")).resize((64, 64))
    >>> for label, shape in {"reeds": (4, 64), "ripples": (64, 4)}.items():
    ...     Path("photos", label).mkdir(parents=True)
    ...     streaks(shape).save(f"photos/{label}/1.png")
    >>> model = scenes.train("photos", method="gist")
    >>> found = scenes.run(np.asarray(streaks((64, 4))), model=model)
    >>> found.table[["label", "match_1"]]
         label               match_1
    0  ripples  photos/ripples/1.png
    >>> found.save("found.csv")
    """
    if (model is None) == (classes is None):
        raise OptionError("Give either a `model` or the names of the `classes`.")
    sources = as_list(photos)
    inventory = list_photos(sources, where=where, encoding=encoding)
    classifier: Model | NamedClasses
    if classes is not None:
        classifier = NamedClasses.of(read_classes(classes, encoding), sort_weights(weights), device)
        provenance = Provenance.of(
            "scenes run", sources, _table_of(classes), classes=classifier.labels, where=where
        )
    elif model is not None:
        trained = Model.load(model)
        top = trained.options.updated(top=top).top
        classifier = trained.with_network(sort_weights(weights), device)
        provenance = Provenance.of("scenes run", sources, model, top=top, where=where)
    batches = describe_photos(inventory, classifier.method, device, Runner(jobs, executor, progress))
    return Predictions.of(batches, classifier, top or 0, provenance)


@verb
def group(
    photos: Sources,
    *,
    groups: int | None = None,
    where: str | None = None,
    method: str = "auto",
    weights: PathLike | Sequence[PathLike] | None = None,
    seed: int = 0,
    encoding: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Groups:
    """Sort unlabelled photos into look-alikes, sites and visits, and set aside those of no use.

    Parameters
    ----------
    photos : path, DataFrame, array or sequence of these
        Photo files, folders of them, tables with a ``file`` column, or arrays.
    groups : int, optional
        How many groups of look-alikes to make. The default is 8 for 160 photos, 20 for 1,000 and at most 30.
    where : str, optional
        Use only the rows of a table that have this value, such as ``'split=test'``.
    method : {'auto', 'gist'}
        How a photo is described. ``'gist'`` downloads nothing, sorts worse and finds no data sheets.
    weights : path or sequence of paths, optional
        Weights of DINOv2, SigLIP 2 or both, each as a Hugging Face name or a folder.
        The defaults are the published ones. With DINOv2's alone, data sheets are not found.

    Returns
    -------
    Groups
        Its ``table`` has a row for each photo. Save it, correct its labels, and give it to `train`.

    Examples
    --------
    >>> import numpy as np
    >>> from layermill import scenes
    >>> noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype="uint8")
    >>> pile = scenes.group([noise, noise, noise // 20], method="gist")
    >>> pile.folder_names().tolist()
    ['group_1', '_duplicates', '_unusable']
    """
    if groups is not None and groups < 1:
        raise OptionError(f"`groups` must be 1 or more, not {groups}.")
    sources = as_list(photos)
    inventory = list_photos(sources, where=where, encoding=encoding)
    given = sort_weights(weights)
    chosen = choose_method(method, bank=None, lmnn=None, weights=given, base=None)
    chosen = (pile_method(given) if method == "auto" else chosen).loaded(device)
    batches = describe_photos(inventory, chosen, device, Runner(jobs, executor, progress), as_references=True)
    provenance = Provenance.of("scenes group", sources, groups=groups, where=where, method=method, seed=seed)
    return Groups.of(batches, chosen, groups, seed, provenance)


@verb
def score(
    result: PathLike | Predictions,
    *,
    truth: Sources,
    field: str | None = None,
    group: str | None = None,
    where: str | None = None,
    model: PathLike | Model | None = None,
    encoding: str | None = None,
) -> Score:
    """Score a result of `run` against the true labels.

    A photo is paired with the truth by its path or, if it has moved, by its name and content.

    Parameters
    ----------
    result : path or Predictions
        What `run` returned, or the table or GeoPackage that it was saved as.
    truth : path, DataFrame or sequence of these
        A folder with one folder for each class, or a table with a ``file`` column and a column of labels.
    field : str, optional
        The table's column of labels. The default is ``'label'``.
    group : str, optional
        The table's column of sites or visits, or ``'folder'`` for the folders inside each class's folder.
        The accuracy's interval then allows for photos of one group being wrong together.
    where : str, optional
        Use only the rows of a table that have this value, such as ``'split=test'``.
    model : path or Model, optional
        The model behind a saved result. Photos of classes that it lacks are then scored apart, on whether
        they were called unknown. Without it they count as wrong.

    Returns
    -------
    Score
        The accuracy with its 95% interval, each class's scores, and how well confidence is calibrated.

    Examples
    --------
    >>> import pandas as pd
    >>> from layermill import scenes
    >>> files = ["a.jpg", "b.jpg", "c.jpg", "d.jpg"]
    >>> found = pd.DataFrame({"file": files, "label": ["fen", "fen", "bog", "fen"], "confidence": 0.8})
    >>> found.to_csv("found.csv", index=False)
    >>> truth = pd.DataFrame({"file": files, "label": ["fen", "fen", "bog", "bog"]})
    >>> scenes.score("found.csv", truth=truth).summary()["accuracy"]
    0.75
    """
    predicted = prediction_table(result)
    true = list_photos(truth, labelled=True, field=field, group=group, where=where, encoding=encoding)
    true_rows = pair_photos(predicted, true)
    if (true_rows == UNPAIRED).all():
        raise InputError(
            f"{name_of(truth)}: names none of the photos in {name_of(result, 'the result')}. "
            "Check that they belong together."
        )
    provenance = Provenance.of("scenes score", result, truth, model, field=field, group=group, where=where)
    return Score.of(predicted, true, true_rows, model_labels(result, model), provenance)
