"""The small parts that every page is made of."""

from collections.abc import Callable
from typing import Any

from nicegui import ui

from layermill.errors import respelt
from layermill.workbench.words import LANGUAGES, choose_language, language, say

#: The library's options that the first page offers, each with its title and its type or its choices.
OPTION_FIELDS: dict[str, tuple[str, Any]] = {
    "crs": ("CRS", str),
    "bands": ("Bands", str),
    "nodata": ("Nodata", float),
    "offset": ("Offset", float),
    "height": ("Ground height", float),
    "encoding": ("Text encoding", str),
    "field": ("Depth field", str),
    "units": ("Depth unit", ("m", "ft", "fathom")),
    "positive": ("Depths are positive", ("down", "up")),
    "datum_shift": ("Datum shift", float),
    "mosaic": ("Adjoining tiles", bool),
    "keep_clouds": ("Keep clouds", bool),
}
#: Options that the page has in another form.
_OTHER_OPTIONS = {
    "gcps": "a .points file, ticked under Files",
    "model": "a model, ticked under Files",
    "prompts": "the tools of the Water tab",
    "black": "the switch “No streams in black”",
    "scale": "the scale",
}
#: Tabs and menus keep the arrow keys for themselves, which someone who has used the mouse does not expect.
RELEASE_THE_KEYS = "(event) => event?.detail === 0 || setTimeout(() => document.activeElement.blur())"
# An input method commits its text with Enter, which is then no command.
_UNLESS_COMPOSING = "(event) => event.isComposing || event.keyCode === 229 || emit()"


def in_page_words(message: str) -> str:
    """Name each option in one of the library's messages by where the page has it."""

    def spell(name: str, value: str | None) -> str:
        if name in OPTION_FIELDS:
            field = say("“{title}” (Files, Options)", title=say(OPTION_FIELDS[name][0]))
            return field if value in (None, "True") else f"{field} = {value}"
        if name in _OTHER_OPTIONS:
            return say(_OTHER_OPTIONS[name])
        return say("“{title}” (on the command line only)", title=name.replace("_", "-"))

    return respelt(message, spell)


def on_enter(field: ui.element, action: Callable[[], object]) -> None:
    """Act when Enter is pressed in a text field."""
    field.on("keydown.enter", action, js_handler=_UNLESS_COMPOSING)


def choice(action: Callable[[], object], *, chosen: bool = False, classes: str = "") -> ui.element:
    """Make a row of a list, which the mouse or the keyboard can pick."""
    line = row(f"choice {classes}").props("tabindex=0 role=option")
    set_chosen(line, chosen)
    line.on("click", lambda: action())
    for key in ("enter", "space"):
        line.on(f"keydown.self.{key}.prevent.stop", lambda: action())
    return line


def set_chosen(line: ui.element, chosen: bool) -> None:
    """Mark a `choice` as chosen or not."""
    line.classes(add="chosen" if chosen else None, remove=None if chosen else "chosen")
    line.props(f"aria-selected={str(chosen).lower()}")


def labelled(element: Any, text: str) -> Any:
    """Give a slider or an icon the name that a screen reader says."""
    element.props["aria-label"] = text
    return element


def language_button() -> None:
    """Offer the other language."""
    other = next(code for code in LANGUAGES if code != language())

    def switch() -> None:
        choose_language(other)
        ui.navigate.reload()

    ui.button(LANGUAGES[other], on_click=switch).props("flat dense no-caps")


def swatch(colour: str) -> ui.element:
    """Show a colour, which is always our own `#rrggbb` and never a user's text."""
    return ui.element("span").classes("swatch").style(f"background: {colour}")


def heading(text: str) -> None:
    """Start a part of a panel."""
    ui.label(text).classes("heading")


def hint(text: str) -> None:
    """Add small print."""
    ui.label(text).classes("hint")


def row(classes: str = "") -> ui.element:
    """Start a line of parts."""
    return ui.element().classes(f"line {classes}")


def picture(rgb: Any, classes: str, text: str = "") -> None:
    """Show an RGB array. It is sent inside the page, so no address leads to a file."""
    from layermill.report.figures import data_url

    image = ui.element("img").classes(classes)
    image.props.update(src=data_url(rgb, photo=True), alt=text)
