"""Run the examples of a page of the manual.

`sh` and `python` blocks work on the samples, and are run. An `output` block quotes what the command before it
prints. `text` blocks stand for the reader's own files, and are not run.
"""

import os
import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from layermill.cli.main import main

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def run_examples(page: Path) -> str:
    """Run a page's examples from the current folder, and return its text with their output quoted afresh."""
    printed = ""
    names: dict = {}

    def run_block(block: re.Match) -> str:
        nonlocal printed
        language, code = block.groups()
        if language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                printed = _run_line(*shlex.split(line, comments=True))
        elif language == "python":
            exec(compile(code, str(page), "exec"), names)
        return f"```output\n{printed}```" if language == "output" else block[0]

    return _BLOCK.sub(run_block, page.read_text("utf-8"))


def _run_line(program: str, *words: str) -> str:
    if program == "cd":
        os.chdir(*words)
        return ""
    assert program == "layermill", program
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    for flag in {"-o", "--report"}.intersection(words):
        assert Path(words[words.index(flag) + 1]).exists()
    return result.stdout
