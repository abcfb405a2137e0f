"""Photos that are described once, to be grouped and classified again after every new label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance
from layermill.gis.parallel.runner import Progress, Runner
from layermill.scenes.descriptors.extraction import describe_photos
from layermill.scenes.encoders.loading import sort_weights
from layermill.scenes.groups import Groups
from layermill.scenes.matching.methods import HabitatMethod, pile_method
from layermill.scenes.matching.references import References
from layermill.scenes.model import Model, TrainingOptions
from layermill.scenes.photos.inventory import Sources, as_list, list_photos
from layermill.scenes.photos.labels import one_spelling
from layermill.scenes.results import Predictions


class Labelling:
    """A pile of photos that is being labelled.

    Parameters
    ----------
    photos : path, DataFrame or sequence of these
        Photo files, folders of them, or tables with a ``file`` column.
    weights : path or sequence of paths, optional
        The networks' weights, as for `train`.
    progress : callable, optional
        Called with a stage's name and the share of it that is done. Returning False cancels.

    Attributes
    ----------
    files : list of Path
        The photos, in the order of every table's rows.
    """

    def __init__(
        self,
        photos: Sources,
        *,
        weights: PathLike | Sequence[PathLike] | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._sources = as_list(photos)
        inventory = list_photos(self._sources)
        self.files: list[Path] = list(inventory["source"])
        self._method = pile_method(sort_weights(weights)).loaded("auto")
        runner = Runner(None, None, progress)
        self._batches = list(describe_photos(inventory, self._method, "auto", runner, as_references=True))
        readable = [batch for batch in self._batches if len(batch.readable)]
        if not readable:
            raise InputError(f"{self.files[0]}: cannot be read, nor can any other photo. Check the folder.")
        self._all = References(
            pd.concat([batch.readable for batch in readable]),
            np.vstack([batch.descriptors for batch in readable]),
        )

    def thumbnail(self, row: int) -> np.ndarray:
        """Return a photo as a small RGB picture. An unreadable one is plain grey."""
        if row not in self._all.photos.index:
            return np.full((120, 160, 3), 200, np.uint8)
        return self._all.thumbnail(self._all.photos.index.get_loc(row))

    def groups(self) -> Groups:
        """Return what `group` would."""
        return Groups.of(self._batches, self._method, None, 0, Provenance.of("scenes group", self._sources))

    def classify(self, labels: Mapping[int, str]) -> Predictions:
        """Learn from some of the photos, and classify all.

        Parameters
        ----------
        labels : mapping
            The labels of some rows, of two classes or more.

        Returns
        -------
        Predictions
            What `run` would return. Its ``model`` can be saved.
        """
        photos = self._all.photos
        chosen = photos.index.isin(list(labels))
        names = one_spelling(pd.Series([labels[row] for row in photos.index[chosen]], dtype=object))
        if names.nunique() < 2:
            raise InputError("The labelled photos are of fewer than two classes. Label another class.")
        labelled = References(photos[chosen].assign(label=names.to_numpy()), self._all.descriptors[chosen])
        references = References.concatenate([labelled])
        method = self._method
        if isinstance(method, HabitatMethod):
            method = method.naming(references.labels, {})
        options = TrainingOptions()
        model = Model.fit(
            references, method, options, [], Provenance.of("scenes train", self._sources), Runner()
        )
        # A model that has dropped SigLIP takes only the start of each descriptor.
        length = model.references.descriptors.shape[1]
        batches = [replace(batch, descriptors=batch.descriptors[..., :length]) for batch in self._batches]
        return Predictions.of(batches, model, options.top, Provenance.of("scenes run", self._sources))
