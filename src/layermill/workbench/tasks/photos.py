"""Photos: label a few, and the rest follow."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from layermill import scenes
from layermill.gis.files import Provenance
from layermill.gis.vector.tables import read_table, write_table
from layermill.workbench.folder import Click
from layermill.workbench.tasks.task import Task, command_line
from layermill.workbench.words import say
from layermill.workbench.workspace import Workspace

if TYPE_CHECKING:
    from layermill.scenes.labelling import Labelling
    from layermill.scenes.results import Predictions


class Photo(NamedTuple):
    """One cell of the grid. `confidence` is None unless the class is a guess."""

    row: int
    name: str
    label: str | None
    confidence: float | None


class PhotosTask(Task):
    """A click is `{"photos": [name, ...], "label": text or None}`."""

    name = "photos"
    clicks_file = "photo-labels.csv"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.session: Labelling | None = None
        self.found: Predictions | None = None
        self.labels: dict[str, str] = {}
        self.selected: frozenset[int] = frozenset()
        self.names: list[str] = []
        self._groups: list[str] = []
        self._classified: dict[str, str] = {}

    @property
    def by_class(self) -> bool:
        """Whether the grid is by class. It is by group until there are classes, or if the user says so."""
        return self.found is not None and self.journal.settings.get("by_class", True)

    @property
    def sections(self) -> dict[str, list[Photo]]:
        """The grid's headings, each with its photos: the least sure first, and the labelled ones last."""
        guesses = None if self.found is None else self.found.table
        sections: dict[str, list[Photo]] = {}
        for row, name in enumerate(self.names):
            photo = Photo(row, name, self.labels.get(name), None)
            if guesses is not None and photo.label is None and pd.notna(guess := guesses["label"].iloc[row]):
                photo = Photo(row, name, guess, float(guesses["confidence"].iloc[row]))
            title = (photo.label or say("unreadable")) if self.by_class else self._groups[row]
            sections.setdefault(title, []).append(photo)
        return {title: sorted(sections[title], key=self._sureness) for title in sorted(sections)}

    def _sureness(self, photo: Photo) -> float:
        return 2.0 if photo.name in self.labels else photo.confidence or 0.0

    def select(self, rows: set[int]) -> None:
        """Add photos to the selection or, if all are in it, take them out."""
        self.selected = self.selected - rows if rows <= self.selected else self.selected | rows

    def label(self, name: str | None) -> None:
        """Give the selected photos a class, or with None take theirs away."""
        spellings = {label.casefold(): label for label in self.labels.values()}
        if name is not None and not (name := spellings.get(name.strip().casefold(), name.strip())):
            return
        if not self.selected:
            self.note = say("Select some photos first.")
            return
        photos = [self.names[row] for row in sorted(self.selected)]
        self.selected = frozenset()
        self.record(photos=photos, label=name)

    def draw_clicks(self) -> None:
        given = {name: click["label"] for click in self.clicks for name in click["photos"]}
        self.labels = {name: label for name, label in given.items() if label}

    def clicks_writer(self) -> Callable[[Path], object] | None:
        if self.session is None:
            return None
        files = zip(self.session.files, self.names, strict=True)
        rows = [(str(file.resolve()), self.labels[name]) for file, name in files if name in self.labels]
        table = pd.DataFrame(rows, columns=["file", "label"])
        return partial(write_table, table=table, provenance=Provenance("view"), overwrite=True)

    def edits(self, before: Path, after: Path) -> list[Click]:
        if self.session is None:
            return []
        names = {str(file.resolve()): name for file, name in zip(self.session.files, self.names, strict=True)}
        old, new = (_labels_in(path) for path in (before, after))
        changed = (file for file in old | new if file in names and old.get(file) != new.get(file))
        return [{"photos": [names[file]], "label": new.get(file)} for file in changed]

    def update(self) -> None:
        session = self.session or self._describe()
        labels = self.labels
        if labels == self._classified:
            return
        by_row = {row: labels[name] for row, name in enumerate(self.names) if name in labels}
        self.found = session.classify(by_row) if len(set(by_row.values())) > 1 else None
        self._classified = labels

    def _describe(self) -> "Labelling":
        session = scenes.Labelling(self.workspace.photo_sources, progress=self.worker.progress)
        self._groups = session.groups().table["group"].astype("string").fillna(say("unreadable")).tolist()
        self.names = _names_within_their_folder(session.files)
        self.session = session
        self.take_edits()
        self.save_clicks()
        return session

    def save_model(self) -> None:
        """Save what was learned, for `scenes run`."""
        self.export("photos.model", lambda: self.found and self.found.model)

    def save_table(self) -> None:
        """Save every photo's class."""
        self.export("found.csv", lambda: self.found)

    def commands(self) -> list[str]:
        photos = self.workspace.photo_sources
        if self.found is None:
            return [command_line(["scenes", "group"], photos, {"output": "groups.csv"})]
        return [
            command_line(["scenes", "train"], [self.clicks_path], {"output": "photos.model"}),
            command_line(["scenes", "run"], photos, {"model": "photos.model", "output": "found.csv"}),
        ]


def _names_within_their_folder(files: list[Path]) -> list[str]:
    """A folder and a name tell photos apart, and stay the same when the whole set is moved."""
    short = ["/".join(file.resolve().parts[-2:]) for file in files]
    return short if len(set(short)) == len(short) else [file.resolve().as_posix() for file in files]


def _labels_in(path: Path) -> dict[str, str]:
    if len(path.read_bytes().split()) < 2:  # just the header
        return {}
    table = read_table(path, {"file": (), "label": ()}).dropna(subset="label")
    return dict(zip(table["file"], table["label"], strict=True))


TASK = PhotosTask
