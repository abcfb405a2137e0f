"""The page's own words, in English or Chinese. The library's messages stay in English."""

import json
from pathlib import Path

LANGUAGES = {"en": "English", "zh": "中文"}

_CHINESE: dict[str, str] = json.loads(Path(__file__).with_name("zh.json").read_text("utf-8"))
_chosen: list[str] = []  # one process serves one user


def language() -> str | None:
    """Return the language that was chosen, or None before the first page is shown."""
    return _chosen[0] if _chosen else None


def choose_language(code: str) -> None:
    """Speak one of `LANGUAGES` from now on."""
    _chosen[:] = [code]


def say(template: str, **values: object) -> str:
    """Translate a sentence of the page, and fill its braces with `values`."""
    translated = _CHINESE.get(template, template) if language() == "zh" else template
    return translated.format(**values) if values else translated
