"""The Chinese page has every sentence of the English one."""

import ast
import json
import re
from pathlib import Path

import layermill.workbench

FOLDER = Path(layermill.workbench.__file__).parent
CHINESE = json.loads((FOLDER / "zh.json").read_text("utf-8"))


def sentences():
    for path in FOLDER.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            is_said = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "say"
            if is_said and isinstance(node.args[0], ast.Constant):
                yield node.args[0].value


def test_every_sentence_is_translated_with_the_same_blanks():
    assert sorted(set(sentences()) - CHINESE.keys()) == []
    for english, chinese in CHINESE.items():
        assert sorted(re.findall(r"{.*?}", english)) == sorted(re.findall(r"{.*?}", chinese)), english
