"""The Review tab."""

from functools import partial
from typing import Any

from nicegui import ui

from layermill.workbench.layers.rasters import Picture
from layermill.workbench.page.inspecting import pairs
from layermill.workbench.page.parts import RELEASE_THE_KEYS, choice, heading, hint, on_enter, picture, row
from layermill.workbench.page.screen import Screen
from layermill.workbench.tasks.review import OPEN, Queue, ReviewTask
from layermill.workbench.words import say

_ALL = ""
_ROWS_A_PAGE = 100
_M2_A_HECTARE = 10_000
_SHOW_THE_CHOSEN_ROW = """setTimeout(() => {
    const row = document.querySelector(".audit .chosen");
    if (row) row.parentNode.scrollTop = row.offsetTop - row.parentNode.clientHeight / 2;
})"""


def panel(screen: Screen, task: ReviewTask) -> None:
    """Build the tab."""
    screen.part(lambda: (task.queues, task.queue), lambda now: _queue(screen, task, *now))


def _queue(screen: Screen, task: ReviewTask, queues: list[Queue], queue: Queue | None) -> None:
    if queue is None:
        return
    if len(queues) > 1:
        names = {at: f"{each.layer.path.name}: {each.layer.name}" for at, each in enumerate(queues)}
        ui.select(names, value=queues.index(queue), label=say("Layer")).props("dense").on_value_change(
            lambda event: screen.do(task.choose_queue, event.value)
        )
    screen.text(partial(_progress, task, queue), "heading")
    kinds = {_ALL: say("all"), OPEN: say(OPEN)} | {kind: _title(kind) for kind in dict.fromkeys(queue.kinds)}
    with row():
        shown = ui.select(kinds, value=task.filter or _ALL, label=say("Show")).props("dense").classes("grow")
        shown.on_value_change(lambda event: screen.do(setattr, task, "filter", event.value or None))
        shown.on("popup-hide", js_handler=RELEASE_THE_KEYS)
        screen.button(say("Previous"), task.step, -1).tooltip("←")
        screen.button(say("Next"), task.step, 1).tooltip("→")
    screen.part(lambda: task.choices, partial(_verdicts, screen, task, queue), "verdict-buttons")
    screen.part(lambda: (task.present, task.hides_the_map), lambda _: _present(screen, task), "attributes")
    screen.part(
        lambda: (task.rows, task.present, task.verdicts(queue)), partial(_list, screen, task, queue), "audit"
    )
    screen.part(lambda: task.areas, _areas, "areas")


def _title(kind: str) -> str:
    return say(kind.replace("_", " "))


def _progress(task: ReviewTask, queue: Queue) -> str:
    verdicts = task.verdicts(queue)
    judged = say("{done} of {count} judged", done=sum(map(bool, verdicts)), count=len(verdicts))
    if "veto" not in queue.features:
        return judged
    return say("{judged}, {count} of them broken vetoes", judged=judged, count=queue.features["veto"].sum())


def _verdicts(screen: Screen, task: ReviewTask, queue: Queue, choices: list[str]) -> None:
    with row("wrap"):
        for number, verdict in enumerate(choices, 1):
            text = verdict if queue.is_sample else say(verdict)
            screen.button(f"{text} [{number}]" if number < 10 else text, task.judge, verdict)
        screen.button(say("Clear"), task.judge, None)
    if queue.is_sample:
        other = ui.input(placeholder=say("Another class")).props("dense outlined maxlength=80")
        on_enter(other, lambda: screen.do(task.judge, other.value))


def _present(screen: Screen, task: ReviewTask) -> None:
    if not task.highlights or (shape := task.highlights[0]).is_empty:
        hint(say("Step with the arrow keys, and give a verdict with a number key."))
        return
    screen.canvas.go_near(shape, closest_zoom=2 if screen.bench.images else 0)
    dates = [
        (each.name, each.painter) for each in screen.bench.file_layers if isinstance(each.painter, Picture)
    ][:2]
    with row("dates"):
        for name, image in dates if len(dates) == 2 else ():
            with ui.element().classes("grow"):
                picture(image.close_up(shape), "photo", name)
                hint(name)
    pairs(task.attributes)


def _list(
    screen: Screen, task: ReviewTask, queue: Queue, state: tuple[list[int], int | None, list[Any]]
) -> None:
    """Show the hundred rows around the one in hand. Stepping past them turns the page."""
    rows, present, verdicts = state
    first = (rows.index(present) if present in rows else 0) // _ROWS_A_PAGE * _ROWS_A_PAGE
    vetoes = queue.features.get("veto")
    for at in rows[first : first + _ROWS_A_PAGE]:
        marks = "veto" if vetoes is not None and vetoes[at] else ""
        with choice(partial(screen.do, task.go, at), chosen=at == present, classes=marks):
            ui.label(f"{at + 1}. {_title(queue.kinds[at])}").classes("grow")
            hint(verdicts[at] if queue.is_sample and verdicts[at] else say(verdicts[at] or ""))
    if later := rows[first + _ROWS_A_PAGE :]:
        with choice(partial(screen.do, task.go, later[0])):
            hint(say("and {count} more", count=len(later)))
    ui.run_javascript(_SHOW_THE_CHOSEN_ROW)


def _areas(areas: list[dict[str, Any]] | str) -> None:
    if isinstance(areas, str):
        hint(areas)
        return
    heading(say("Adjusted areas in hectares, with 95% intervals"))
    shown = {}
    for area in areas:
        low, high = (end / _M2_A_HECTARE for end in area["interval_95"])
        shown[area["class"]] = f"{area['adjusted_m2'] / _M2_A_HECTARE:,.1f} ({low:,.1f} – {high:,.1f})"
    pairs(shown)
