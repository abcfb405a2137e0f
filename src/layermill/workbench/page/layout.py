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
from layermill.workbench.page.screen import Screen, hint, row
from layermill.workbench.worker import reported

if TYPE_CHECKING:
    from layermill.workbench.tasks.task import Task

_INSPECT = "inspect"
_MOST_HIGHLIGHT_VERTICES = 20_000


def build_page(bench: Bench) -> None:
    ui.add_css(LEAFLET_CSS)
    ui.add_css(Path(__file__).with_name("style.css"))
    ui.colors(primary="#1f6fb4")
    with ui.element().classes("bench"):
        with ui.element().classes("middle"):
            screen = Screen(bench)
            screen.part(lambda: bench.messages, partial(_messages, screen), "messages")
            _progress(screen)
        with ui.element().classes("side left"):
            screen.part(lambda: bench.image is not None, partial(_tabs, screen))
            screen.text(lambda: bench.worker.problem or "", "problem")
            screen.part(lambda: (bench.workflow, bench.task), lambda now: _panel(screen, *now), "panel")
        with ui.element().classes("side right"):
            layer_list(screen)
        screen.part(partial(_commands_of, bench), _commands, "commands")
    _connect_map(screen)
    ui.keyboard(partial(_key, screen), repeating=False, ignore=["input"])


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


def _key(screen: Screen, event: KeyEventArguments) -> None:
    held = event.modifiers.ctrl or event.modifiers.meta
    if screen.bench.task and event.action.keydown and held and event.key.name == "z":
        screen.do(screen.bench.task.undo)


def _tabs(screen: Screen, has_image: bool) -> None:
    bench = screen.bench

    def current() -> str:
        return bench.workflow or _INSPECT

    def choose(name: str) -> None:
        if name != current():
            bench.choose(None if name == _INSPECT else name)

    with ui.tabs(on_change=lambda event: choose(event.value)).props("dense no-caps") as tabs:
        for name, title in {_INSPECT: "Inspect", **(WORKFLOWS if has_image else {})}.items():
            ui.tab(name, title)
    screen.follow(tabs, current, tabs.set_value)


def _panel(screen: Screen, workflow: str | None, task: "Task | None") -> None:
    if workflow is None:
        inspect_panel(screen)
    if task is None:
        return
    screen.text(lambda: task.worker.problem or task.saver.problem or "", "problem")
    screen.part(lambda: task.worker.cancelled and not task.worker.stage, partial(_resume, screen, task))
    import_module(f"layermill.workbench.page.{task.name}").panel(screen, task)
    screen.text(lambda: task.note, "note")
    with row("foot"):
        undo = screen.button("Undo", task.undo, icon="undo").tooltip("Ctrl-Z")
        screen.follow(undo, lambda: bool(task.journal.clicks), undo.set_enabled)
        screen.text(partial(_saved, task), "hint saved")


def _saved(task: "Task") -> str:
    if not task.journal.clicks:
        return "Each click is saved at once."
    return "Saving…" if task.saver.stage else f"Saved in {task.clicks_path.parent}"


def _resume(screen: Screen, task: "Task", cancelled: bool) -> None:
    if cancelled:
        with row():
            ui.label("Cancelled.")
            screen.button("Go on", task.refresh, icon="play_arrow")


def _progress(screen: Screen) -> None:
    def cancel() -> None:
        for worker in screen.bench.workers:
            worker.cancel()

    def state() -> tuple[str, float]:
        stages = [
            ("Cancelling" if w.cancelled else stage, w.done)
            for w in screen.bench.workers
            if (stage := w.stage)
        ]
        return stages[-1] if stages else ("", 0)

    def show(now: tuple[str, float]) -> None:
        card.set_visibility(bool(now[0]))
        stage.text, bar.value = now

    with row("progress") as card:
        stage, bar = ui.label(), ui.linear_progress(show_value=False).props("instant-feedback")
        screen.button("Cancel", cancel)
    screen.follow(card, state, show)


def _messages(screen: Screen, messages: tuple[str, ...]) -> None:
    for message in messages:
        with row("message"):
            ui.label(message)
            screen.button("Close", screen.bench.dismiss, message)


def _commands_of(bench: Bench) -> list[str] | None:
    """None where there is no image to work on."""
    if bench.image is None:
        return None
    return bench.task.commands() if bench.task else []


def _commands(commands: list[str] | None) -> None:
    if commands is None:
        return
    idle = (
        "Choose Land use, Water or Buildings to work on the image. The command that repeats it appears here."
    )
    hint("To repeat this from the command line:" if commands else idle)
    for command in commands:
        with row():
            ui.label(command).classes("command")
            copy = ui.button(icon="content_copy", on_click=partial(ui.clipboard.write, command))
            copy.props("flat dense size=sm aria-label=Copy")
