"""The Photos tab, whose grid lies over the map."""

from collections import Counter
from functools import partial

from nicegui import ui

from layermill.workbench.page.parts import choice, heading, hint, on_enter, row, set_chosen
from layermill.workbench.page.screen import Screen
from layermill.workbench.tasks.photos import Photo, PhotosTask
from layermill.workbench.words import say

_FIRST_SHOWN = 24


def panel(screen: Screen, task: PhotosTask) -> None:
    """Build the tab."""
    heading(say("1. Select photos, and give them a class"))
    screen.text(lambda: say("{count} selected", count=len(task.selected)), "count")
    screen.part(lambda: Counter(task.labels.values()), partial(_classes, screen, task), "classes")
    with row():
        field = (
            ui.input(placeholder=say("New class, such as marsh"))
            .props("dense outlined maxlength=80")
            .classes("grow")
        )

        def label() -> None:
            task.label(field.value or "")
            field.value = ""

        on_enter(field, partial(screen.do, label))
        screen.button(say("Label"), label)
    heading(say("2. Check the rest"))
    hint(say("Once two classes have labels, the other photos follow, the least sure first."))
    switch = ui.switch(say("Sort by class"), value=task.journal.settings.get("by_class", True)).props("dense")
    switch.on_value_change(lambda event: screen.do(lambda: task.set(by_class=event.value)))
    heading(say("3. Keep the result"))
    with row("wrap"):
        screen.save_button(task, say("Save the table"), task.save_table, lambda: task.found is not None)
        screen.save_button(task, say("Save the model"), task.save_model, lambda: task.found is not None)


def _classes(screen: Screen, task: PhotosTask, counts: Counter[str]) -> None:
    for name in sorted(counts):
        with choice(partial(screen.do, task.label, name)):
            ui.label(name).classes("grow")
            hint(say("{count} labelled", count=counts[name]))
    if counts:
        with choice(partial(screen.do, task.label, None)):
            ui.icon("backspace", size="14px")
            ui.label(say("Erase labels"))


def grid(screen: Screen, task: PhotosTask) -> None:
    """Build the grid of photos."""
    shown: Counter[str] = Counter()

    def sections(_: object) -> None:
        for title, photos in task.sections.items():
            _section(screen, task, title, photos, shown)

    screen.part(
        lambda: (len(task.names), id(task.found), task.labels, task.by_class, shown.total()),
        sections,
        "sections",
    )


def _section(screen: Screen, task: PhotosTask, title: str, photos: list[Photo], shown: Counter[str]) -> None:
    count = _FIRST_SHOWN + shown[title]
    with row():
        heading(f"{title} ({len(photos)})")
        screen.button(say("Select these"), task.select, {photo.row for photo in photos[:count]})
    with ui.element().classes("cells"):
        for photo in photos[:count]:
            _cell(screen, task, photo)
    if len(photos) > count:
        screen.button(
            say("and {count} more", count=len(photos) - count), shown.update, {title: 4 * _FIRST_SHOWN}
        )


def _cell(screen: Screen, task: PhotosTask, photo: Photo) -> None:
    with choice(partial(screen.do, task.select, {photo.row}), classes="cell") as cell:
        ui.element("img").props.update(src=f"photos/{id(task)}/{photo.row}", alt=photo.name, loading="lazy")
        guess = "" if photo.confidence is None else f"? {photo.confidence:.0%}"
        ui.label(f"{photo.label or ''}{guess}").classes("hint" if guess else "given")
    screen.follow(cell, lambda: photo.row in task.selected, partial(set_chosen, cell))
