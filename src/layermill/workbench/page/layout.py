"""The whole page: workflows on the left, the map in the middle, layers on the right, commands below."""

import asyncio
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import shapely
from nicegui import ui
from nicegui.events import GenericEventArguments, KeyEventArguments

from layermill.workbench.bench import WORKFLOWS, Bench
from layermill.workbench.page.canvas import LEAFLET_CSS, described
from layermill.workbench.page.inspecting import inspect_panel
from layermill.workbench.page.layer_list import layer_list
from layermill.workbench.page.parts import (
    RELEASE_THE_KEYS,
    hint,
    in_page_words,
    labelled,
    language_button,
    row,
)
from layermill.workbench.page.screen import Screen
from layermill.workbench.words import say
from layermill.workbench.worker import reported

if TYPE_CHECKING:
    from layermill.workbench.tasks.task import Task

_INSPECT = "inspect"
_MOST_HIGHLIGHT_VERTICES = 20_000


def add_style() -> None:
    """Give the page that is being built its look."""
    ui.add_css(LEAFLET_CSS)
    ui.add_css(Path(__file__).with_name("style.css"))
    ui.colors(primary="#1f6fb4")


def build_page(bench: Bench) -> None:
    """Build the page of a bench."""
    with ui.element().classes("bench"):
        with ui.element().classes("middle"):
            screen = Screen(bench)
            screen.part(lambda: bench.task, partial(_over_the_map, screen), "over")
            screen.part(lambda: bench.messages, partial(_messages, screen), "messages")
        with ui.element().classes("side left"):
            with ui.element().classes("side scrolling"):
                screen.part(lambda: bench.offered, partial(_tabs, screen))
                screen.text(lambda: in_page_words(bench.worker.problem or ""), "problem")
                screen.part(lambda: (bench.workflow, bench.task), lambda now: _panel(screen, *now), "panel")
            screen.part(lambda: bench.task, partial(_foot, screen), "foot")
        with ui.element().classes("side right"):
            with row():
                ui.button(say("Files"), icon="folder_open", on_click=lambda: ui.navigate.to("/files")).props(
                    "flat dense no-caps"
                )
                language_button()
            layer_list(screen)
            _progress(screen)
        screen.part(
            lambda: (_commands_of(bench), not bench.workflow), lambda now: _commands(*now), "commands"
        )
    _connect_map(screen)
    ui.keyboard(partial(_key, screen), repeating=False, ignore=["input"])


def _page_of(task: "Task") -> Any:
    return import_module(f"layermill.workbench.page.{task.name}")


def _over_the_map(screen: Screen, task: "Task | None") -> None:
    if task is not None and hasattr(_page_of(task), "grid"):
        _page_of(task).grid(screen, task)


def _connect_map(screen: Screen) -> None:
    bench, canvas = screen.bench, screen.canvas

    def highlights() -> list[Any]:
        if bench.task:
            return bench.task.highlights
        return [finding.shape for _, finding in screen.findings or () if finding.shape is not None][:1]

    def highlight(shapes: list[Any]) -> None:
        light = [shape for shape in shapes if shapely.get_num_coordinates(shape) < _MOST_HIGHLIGHT_VERTICES]
        canvas.set(highlights=[shape.__geo_interface__ for shape in light])

    def boxes() -> str:
        if not (bench.task and bench.task.takes_boxes):
            return "never"
        return "always" if screen.drag_draws_box else "shift"

    async def pick(event: GenericEventArguments) -> None:
        where = event.args["x"], event.args["y"], event.args["reach"]
        if bench.task:
            screen.do(bench.task.click, *where)
        if bench.workflow:
            return
        with reported("Reading there", bench.tell):
            screen.findings = await asyncio.to_thread(bench.identify, *where)
        screen.changed()

    async def hover(event: GenericEventArguments) -> None:
        if bench.task:
            with reported("Tracing", bench.tell):
                await asyncio.to_thread(bench.task.hover, event.args["x"], event.args["y"])
            screen.changed()

    def finish() -> None:
        if bench.task:
            screen.do(bench.task.key, "Enter")

    def box(event: GenericEventArguments) -> None:
        if bench.task:
            screen.do(bench.task.box, tuple(event.args["bounds"]))

    screen.follow(
        canvas, lambda: described(bench.layers), lambda layers: canvas.set(layers=layers, home=bench.home)
    )
    screen.follow(canvas, highlights, highlight)
    screen.follow(canvas, boxes, lambda when: canvas.set(boxes=when))
    canvas.on("pick", pick)
    canvas.on("box", box)
    canvas.on("finish", finish)
    canvas.on("hover", hover, throttle=0.08)
    screen.follow(
        canvas, lambda: bool(bench.task and bench.task.follows_pointer), lambda on: canvas.set(hovers=on)
    )


def _key(screen: Screen, event: KeyEventArguments) -> None:
    task = screen.bench.task
    if task is None or not event.action.keydown:
        return
    letter = event.key.name.lower()
    if not (event.modifiers.ctrl or event.modifiers.meta):
        screen.do(task.key, event.key.name)
    elif letter == "y" or (letter == "z" and event.modifiers.shift):
        screen.do(task.redo)
    elif letter == "z":
        screen.do(task.undo)


def _tabs(screen: Screen, offered: list[str]) -> None:
    bench = screen.bench

    def current() -> str:
        return bench.workflow or _INSPECT

    def choose(name: str) -> None:
        if name != current():
            bench.choose(None if name == _INSPECT else name)

    with ui.tabs(on_change=lambda event: choose(event.value)).props("dense no-caps align=left") as tabs:
        ui.tab(_INSPECT, say("Inspect"))
        for name in offered:
            ui.tab(name, say(WORKFLOWS[name]))
    tabs.on("click", js_handler=RELEASE_THE_KEYS)
    screen.follow(tabs, current, tabs.set_value)


def _panel(screen: Screen, workflow: str | None, task: "Task | None") -> None:
    if workflow is None:
        inspect_panel(screen)
    if task is not None:
        _page_of(task).panel(screen, task)


def _foot(screen: Screen, task: "Task | None") -> None:
    """What must be seen however far the panel is scrolled."""
    if task is None:
        return
    screen.text(lambda: in_page_words(task.worker.problem or task.saver.problem or ""), "problem")
    screen.part(lambda: task.worker.cancelled and not task.worker.stage, partial(_resume, screen, task))
    screen.text(lambda: task.note, "note")
    with row():
        undo = screen.button(say("Undo"), task.undo).tooltip("Ctrl-Z")
        screen.follow(undo, lambda: bool(task.journal.clicks), undo.set_enabled)
        redo = screen.button(say("Redo"), task.redo).tooltip("Ctrl-Y")
        screen.follow(redo, lambda: bool(task.journal.undone), redo.set_enabled)
        screen.text(partial(_saved, task), "hint saved")


def _saved(task: "Task") -> str:
    if not task.journal.clicks:
        return say("Each click is saved at once.")
    return say("Saving…") if task.saver.stage else say("Saved in {folder}", folder=task.clicks_path.parent)


def _resume(screen: Screen, task: "Task", cancelled: bool) -> None:
    if cancelled:
        with row():
            ui.label(say("Cancelled."))
            screen.button(say("Go on"), task.refresh, icon="play_arrow")


def _progress(screen: Screen) -> None:
    def cancel() -> None:
        for worker in screen.bench.workers:
            worker.cancel()

    def state() -> tuple[str, float]:
        stages = [
            (say("Cancelling" if w.cancelled else stage), w.done)
            for w in screen.bench.workers
            if (stage := w.stage)
        ]
        return stages[-1] if stages else ("", 0)

    def show(now: tuple[str, float]) -> None:
        card.set_visibility(bool(now[0]))
        stage.text, bar.value = now

    with row("progress") as card:
        stage, bar = ui.label(), ui.linear_progress(show_value=False).props("instant-feedback")
        screen.button(say("Cancel"), cancel)
    screen.follow(card, state, show)


def _messages(screen: Screen, messages: tuple[str, ...]) -> None:
    for message in messages:
        with row("message" + " good" * (message in screen.bench.good_news)):
            ui.label(in_page_words(message))
            screen.button(say("Close"), screen.bench.dismiss, message)


def _commands_of(bench: Bench) -> list[str] | None:
    """None where there is nothing to work on."""
    if not bench.offered:
        return None
    return bench.task.commands() if bench.task else []


def _commands(commands: list[str] | None, is_idle: bool) -> None:
    if commands is None:
        return
    idle = say("Choose a tab to start work. The command that repeats it appears here.") if is_idle else ""
    hint(say("To repeat this from the command line:") if commands else idle)
    for command in commands:
        with row():
            ui.label(command).classes("command")
            copy = ui.button(icon="content_copy", on_click=partial(ui.clipboard.write, command))
            labelled(copy, say("Copy")).props("flat dense size=sm")
