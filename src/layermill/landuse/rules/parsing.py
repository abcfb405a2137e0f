"""The language of rules, read by recursive descent into plain data. No text is ever executed.

::

    rule      = either ":" CLASS
    either    = both {"or" both}
    both      = single {"and" single}
    single    = "not" single | "(" either ")" | "touches" CLASS | "border" CLASS OPERATOR NUMBER
              | NAME OPERATOR VALUE | CLASS
"""

import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from layermill.errors import InputError
from layermill.gis.files import PathLike, existing
from layermill.gis.limits import check_limit

RulesLike: TypeAlias = PathLike | Sequence[str]

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}

_MAX_BYTES = 100_000
_MAX_DEPTH = 30
_KEYWORDS = ("and", "or", "not", "touches", "border")
_TOKEN = re.compile(
    r"""\s*(?:
        ["“](?P<quoted>[^"”]+)["”] | '(?P<apostrophes>[^']+)' | (?P<sign>[<>=!]=|[<>=():：]) |
        (?P<word>[^\s<>=!():："“”'\#]+) | (?P<comment>\#.*) | (?P<stray>\S)
    )""",
    re.VERBOSE,
)
_EXAMPLE = "water and area_m2 < 500 and touches building: shadow"


class IsClass(NamedTuple):
    """The object has this class."""

    name: str


class Compares(NamedTuple):
    """A feature or a field stands in this relation to a value, which is still text."""

    name: str
    sign: str
    value: str


class Borders(NamedTuple):
    """The share of the object's border that a class lies along stands in this relation to `share`."""

    name: str
    sign: str
    share: float


class Joins(NamedTuple):
    """Conditions joined by "and" or "or", or one condition under "not"."""

    word: str
    parts: tuple["Condition", ...]


Condition: TypeAlias = IsClass | Compares | Borders | Joins


@dataclass(frozen=True)
class Rule:
    """One line of rules.

    Attributes
    ----------
    text : str
        The line without its comment, as a model stores it.
    condition : Condition
        Which objects it applies to.
    target : str
        The class that they are given.
    """

    text: str
    condition: Condition
    target: str


def read_rules(source: RulesLike | None) -> tuple[Rule, ...]:
    """Parse rules.

    Parameters
    ----------
    source : path, list of str or None
        A UTF-8 text file, or its lines. Blank lines and what follows ``#`` are passed over.

    Returns
    -------
    tuple of Rule
        In their order, which is the order that they apply in.
    """
    if source is None:
        return ()
    name = "`rules`"
    lines = source
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        lines = _lines_of(source)
    rules: list[Rule] = []
    for number, line in enumerate(lines, 1):  # type: ignore[arg-type]
        try:
            rules.extend(_Parser(line).rules())
        except ValueError as error:
            raise InputError(f"{name}, line {number}: {error}. A rule reads like this: {_EXAMPLE}") from error
    if not rules:
        raise InputError(f"{name}: holds no rule. A rule reads like this: {_EXAMPLE}")
    return tuple(rules)


def _lines_of(source: PathLike) -> list[str]:
    path = existing(source)
    check_limit(path, path.stat().st_size, _MAX_BYTES, "bytes")
    try:
        return path.read_text("utf-8-sig").splitlines()
    except (UnicodeError, OSError) as error:
        raise InputError(
            f"{path}: is not a UTF-8 text file. Save the rules as plain text in UTF-8."
        ) from error


class _Token(NamedTuple):
    text: str
    is_name: bool


class _Parser:
    """Reads one line. What it cannot read raises ValueError."""

    def __init__(self, line: str) -> None:
        self._text = line.strip()
        self._tokens: list[_Token] = []
        for found in _TOKEN.finditer(line):
            kind = str(found.lastgroup)
            text = found[kind]
            if kind == "stray":
                raise ValueError(f"cannot read the {text} in it")
            if kind == "comment":
                self._text = line[: found.start()].strip()
            elif kind == "sign" or (kind == "word" and text.lower() in _KEYWORDS):
                self._tokens.append(_Token(text.lower().replace("：", ":"), is_name=False))
            else:
                self._tokens.append(_Token(text, is_name=True))
        self._tokens.reverse()

    def rules(self) -> Iterator[Rule]:
        """Yield the line's rule, if it has one."""
        if not self._tokens:
            return
        condition = self._either(0)
        self._expect(":")
        target = self._name("the new class")
        if self._tokens:
            raise self._expected("the end of the line")
        yield Rule(self._text, condition, target)

    def _either(self, depth: int) -> Condition:
        return self._joined("or", lambda: self._joined("and", lambda: self._single(depth)))

    def _joined(self, word: str, read_part: Callable[[], Condition]) -> Condition:
        parts = [read_part()]
        while self._take(word):
            parts.append(read_part())
        return Joins(word, tuple(parts)) if len(parts) > 1 else parts[0]

    def _single(self, depth: int) -> Condition:
        if depth > _MAX_DEPTH:
            raise ValueError(f"is nested more than {_MAX_DEPTH} deep")
        if self._take("not"):
            return Joins("not", (self._single(depth + 1),))
        if self._take("("):
            inner = self._either(depth + 1)
            self._expect(")")
            return inner
        if self._take("touches"):
            return Borders(self._name("a class"), ">", 0)
        if self._take("border"):
            return Borders(self._name("a class"), self._expect(*OPERATORS), self._share())
        name = self._name("a class or a feature")
        sign = self._take(*OPERATORS)
        return Compares(name, sign, self._name("a value")) if sign else IsClass(name)

    def _share(self) -> float:
        text = self._name("a share from 0 to 1")
        if not re.fullmatch(r"0?\.\d+|0|1(\.0*)?", text):
            raise ValueError(f"expected a share from 0 to 1, not '{text}'")
        return float(text)

    def _name(self, what: str) -> str:
        """Read words up to the next keyword or sign, so that a name with spaces needs no quotes."""
        words = []
        while self._tokens and self._tokens[-1].is_name:
            words.append(self._tokens.pop().text)
        if not words:
            raise self._expected(what)
        return " ".join(words)

    def _take(self, *signs: str) -> str | None:
        is_next = self._tokens and not self._tokens[-1].is_name and self._tokens[-1].text in signs
        return self._tokens.pop().text if is_next else None

    def _expect(self, *signs: str) -> str:
        if sign := self._take(*signs):
            return sign
        raise self._expected(" or ".join(f"'{each}'" for each in signs))

    def _expected(self, what: str) -> ValueError:
        found = f"'{self._tokens[-1].text}'" if self._tokens else "the end of the line"
        return ValueError(f"expected {what}, and found {found}")
