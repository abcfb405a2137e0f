"""The first page: pick files from a folder, and a job."""

from functools import partial
from pathlib import Path
from typing import Any

from nicegui import ui

from layermill.workbench.bench import WORKFLOWS
from layermill.workbench.page.parts import OPTION_FIELDS, heading, hint, in_page_words, language_button, row
from layermill.workbench.picker import Picker
from layermill.workbench.words import say
from layermill.workbench.worker import reported

_LOOK = "look"
_MOST_LISTED = 500


class StartPage:
    """The ticks and the options are the page's own until Open is pressed."""

    def __init__(self, picker: Picker) -> None:
        self._picker = picker
        self._picked: list[Path] = list(picker.bench.files) if picker.bench else []
        self._folder = picker.options.root
        with ui.element().classes("start"):
            with row():
                ui.label("layermill").classes("title grow")
                language_button()
            heading(say("1. Tick the files. For two dates, tick the earlier first."))
            self._search = ui.input(say("Find a file"), on_change=self._list).props(
                "dense outlined clearable"
            )
            self._files = ui.element().classes("files")
            self._order = ui.label().classes("hint picked")
            heading(say("2. Choose a job"))
            jobs = {_LOOK: say("Just look")} | {name: say(title) for name, title in WORKFLOWS.items()}
            self._job = ui.radio(jobs, value=_LOOK).props("inline dense")
            with ui.expansion(say("Options")).props("dense"), ui.element().classes("options"):
                self._fields = {name: self._field(name) for name in OPTION_FIELDS}
            self._problem = ui.label().classes("problem")
            ui.button(say("Open"), on_click=self._open).props("no-caps")
        self._list()

    def _field(self, name: str) -> Any:
        title, kind = OPTION_FIELDS[name]
        options = self._picker.bench.options if self._picker.bench else self._picker.options
        value: Any = {**options.reading, **options.depth_reading}.get(name)
        if kind is bool:
            return ui.checkbox(say(title), value=bool(value)).props("dense")
        if isinstance(kind, tuple):
            return ui.select(list(kind), label=say(title), value=value, clearable=True).props("dense")
        if kind is float:
            return ui.number(say(title), value=value).props("dense")
        return ui.input(say(title), value="" if value is None else str(value)).props("dense")

    def _list(self) -> None:
        folder = self._folder
        wanted = (self._search.value or "").casefold()
        entries: list[Path] = []
        with reported("Listing", self._problem.set_text):
            entries = [entry for entry in self._picker.entries(folder) if wanted in entry.name.casefold()]
        self._files.clear()
        with self._files:
            if folder is not None:
                with row():
                    self._tick(folder, say("All of {folder}", folder=folder.resolve().name))
                    if folder != self._picker.options.root:
                        ui.button(
                            say("Up"), icon="arrow_upward", on_click=partial(self._enter, folder.parent)
                        ).props("flat dense no-caps")
            for entry in entries[:_MOST_LISTED]:
                self._entry(entry)
            if len(entries) > _MOST_LISTED:
                hint(say("and {count} more", count=len(entries) - _MOST_LISTED))
        self._show_order()

    def _entry(self, entry: Path) -> None:
        with row():
            self._tick(entry, entry.name)
            if entry.is_dir() and self._folder is not None:
                enter = ui.button(icon="folder_open", on_click=partial(self._enter, entry)).props(
                    "flat dense size=sm"
                )
                enter.props["aria-label"] = say("Look in {folder}", folder=entry.name)

    def _tick(self, path: Path, text: str) -> None:
        def toggle(event: Any) -> None:
            self._picked = [other for other in self._picked if other != path] + [path] * bool(event.value)
            self._show_order()

        ui.checkbox(text, value=path in self._picked, on_change=toggle).props("dense")

    def _show_order(self) -> None:
        self._order.text = " → ".join(path.resolve().name for path in self._picked)

    def _enter(self, folder: Path) -> None:
        self._folder = folder
        self._list()

    def _open(self) -> None:
        values = {name: field.value for name, field in self._fields.items()}
        stated = {
            name: value for name, value in values.items() if value is not False and value not in (None, "")
        }
        job = None if self._job.value == _LOOK else self._job.value
        with reported("Opening", lambda message: self._problem.set_text(in_page_words(message))):
            self._picker.open(self._picked, job, stated)
            ui.navigate.to("/")
