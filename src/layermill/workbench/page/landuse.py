"""The Land use tab."""

from collections import Counter
from functools import partial

import numpy as np
from nicegui import ui

from layermill.errors import listing
from layermill.landuse.labelling import Doubt, Labelling
from layermill.workbench.page.parts import choice, heading, hint, labelled, on_enter, row, swatch
from layermill.workbench.page.screen import Screen
from layermill.workbench.tasks.landuse import LandUseTask
from layermill.workbench.words import say

_PLOT_WIDTH, _PLOT_HEIGHT = 300, 84
_VARIANCE, _CHANGE = "#1f6fb4", "#d9730d"


def panel(screen: Screen, task: LandUseTask) -> None:
    heading(say("1. Choose the size of objects"))
    screen.part(lambda: task.session, partial(_scale, screen, task))
    heading(say("2. Name classes, and click their objects"))
    screen.part(
        lambda: (task.colours, task.chosen, Counter(mark.name for mark in task.labelled)),
        lambda state: _classes(screen, task, state[2]),
        "classes",
    )
    _new_class(screen, task)
    heading(say("3. Check the map"))
    screen.text(partial(_accuracy, task), "accuracy")
    screen.part(lambda: task.doubts, partial(_doubts, screen), "doubts")
    screen.save_button(task, say("Save the map"), task.save_result, lambda: task.mapped is not None)


def _scale(screen: Screen, task: LandUseTask, session: Labelling | None) -> None:
    if session is None:
        hint(say("The image is being cut into objects."))
        return
    counts = [session.hierarchy.count(level) for level in range(len(session.scales))]
    _plot(screen, task, session)
    slider = (
        ui.slider(min=0, max=len(counts) - 1, value=task.level).props("markers snap dense").classes("scale")
    )
    labelled(slider, say("Size of objects")).on_value_change(
        lambda event: screen.do(task.set_level, int(event.value or 0))
    )
    screen.text(
        lambda: say(
            "Scale {scale:g}: {count:,} objects", scale=session.scales[task.level], count=counts[task.level]
        ),
        "level",
    )


def _plot(screen: Screen, task: LandUseTask, session: Labelling) -> None:
    """The ESP curves, drawn so that each level lies above its stop on the slider."""
    curve, stops = session.curve, np.linspace(0, _PLOT_WIDTH, len(session.scales))
    shown = (curve.scales >= session.scales[0]) & (curve.scales <= session.scales[-1])
    x = np.interp(curve.scales, session.scales, stops)
    if np.isfinite(curve.rate_of_change[shown]).sum() < 2:
        return
    with ui.element("svg").classes("esp").props(f'viewBox="0 -4 {_PLOT_WIDTH} {_PLOT_HEIGHT + 8}"'):
        marker = ui.element("line").props(f"y1=-4 y2={_PLOT_HEIGHT + 4} stroke=#333 stroke-dasharray=3")
        for values, colour in ((curve.local_variance, _VARIANCE), (curve.rate_of_change, _CHANGE)):
            drawn = shown & np.isfinite(values)
            y = _PLOT_HEIGHT * (values[drawn].max() - values) / (np.ptp(values[drawn]) or 1)
            points = " ".join(
                f"{across:.1f},{down:.1f}" for across, down in zip(x[drawn], y[drawn], strict=True)
            )
            ui.element("polyline").props(f'points="{points}" fill=none stroke={colour} stroke-width=1.5')
        for at in np.flatnonzero(drawn & np.isin(curve.scales, curve.candidates)):
            ui.element("circle").props(f"cx={x[at]:.1f} cy={y[at]:.1f} r=3 fill={_CHANGE}")
    screen.follow(marker, lambda: stops[task.level], lambda at: marker.props(f"x1={at:.1f} x2={at:.1f}"))
    with row("hint"):
        for colour, name in ((_VARIANCE, say("local variance")), (_CHANGE, say("its rate of change (ESP)"))):
            swatch(colour)
            ui.label(name)


def _classes(screen: Screen, task: LandUseTask, counts: Counter[str | None]) -> None:
    for name, colour in task.colours.items():
        with choice(partial(screen.do, task.choose, name), chosen=name == task.chosen):
            swatch(colour)
            ui.label(name).classes("grow")
            hint(say("{count} labelled", count=counts[name]))
            edit = labelled(ui.button(icon="edit"), say("Rename")).props("flat dense size=xs color=grey-7")
            edit.on("click.stop", partial(_rename, screen, task, name))
    if task.labelled or (task.colours and task.chosen is None):
        with choice(partial(screen.do, task.choose, None), chosen=task.chosen is None):
            ui.icon("backspace", size="14px")
            ui.label(say("Erase labels"))


async def _rename(screen: Screen, task: LandUseTask, name: str) -> None:
    def rename() -> None:
        if field.validate():
            dialog.submit(partial(task.rename, name, field.value))

    with screen.canvas.client.content, ui.dialog() as dialog, ui.card():
        named = {say("Type a name."): lambda text: bool(text.strip())}
        field = ui.input(say("Class name"), value=name, validation=named).props("autofocus")
        on_enter(field, rename)
        with row():
            screen.button(say("Rename"), rename)
            screen.button(say("Remove the class"), dialog.submit, partial(task.remove, name))
    if (action := await dialog) is not None:
        screen.do(action)
    dialog.delete()


def _new_class(screen: Screen, task: LandUseTask) -> None:
    def add() -> None:
        task.add_class(field.value or "")
        field.value = ""

    with row():
        field = (
            ui.input(placeholder=say("New class, such as forest"))
            .props("dense outlined maxlength=80")
            .classes("grow")
        )
        on_enter(field, partial(screen.do, add))
        screen.button(say("Add"), add)


def _accuracy(task: LandUseTask) -> str:
    if task.mapped is None:
        return say("The map appears once two classes have a label.")
    if not task.validated:
        return say("Checking…")
    validation = task.accuracy
    if validation is None or validation.interval is None:
        names = listing(each["class"] for each in validation.needs_labels) if validation else ""
        return say("For an accuracy, label these classes in three separate places: {names}.", names=names)
    low, high = validation.interval
    figures = {"accuracy": validation.overall_accuracy, "low": low, "high": high}
    return say("Estimated accuracy {accuracy:.0%} (95% interval {low:.0%} to {high:.0%})", **figures)


def _doubts(screen: Screen, doubts: list[Doubt]) -> None:
    if doubts:
        hint(say("Least certain, outlined on the map. Label these next:"))
    for doubt in doubts:
        with choice(partial(screen.canvas.go_near, doubt.shape)):
            ui.icon("my_location", size="14px")
            ui.label(f"{doubt.guess}?").classes("grow")
            hint(say("{share:.0%} sure", share=doubt.confidence))
