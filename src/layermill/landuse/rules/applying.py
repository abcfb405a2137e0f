"""Rules applied to a map.

Spectrum, texture and confidence are each object's own. Size, shape and neighbours are those of the polygon
that holds it: its parcel, or else the whole patch of its class.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from layermill.errors import InputError, listing
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, looked_up
from layermill.gis.raster.image import Raster
from layermill.landuse.classify.sieve import class_patches
from layermill.landuse.features import zonal
from layermill.landuse.features.geometry import GEOMETRY
from layermill.landuse.features.objects import (
    TEXTURE_FEATURES,
    Features,
    measure_spatial,
    measure_spectral,
    spectral_names,
)
from layermill.landuse.features.parcels import Parcels
from layermill.landuse.rules.parsing import OPERATORS, Borders, Compares, Condition, IsClass, Joins, Rule
from layermill.learn.classes import LabelClass

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_WHOLE_CODE = re.compile(r"0|[1-9]\d{0,8}")


def check_rules(
    rules: Sequence[Rule], classes: Sequence[LabelClass], raster: Raster, parcels: Parcels | None
) -> tuple[LabelClass, ...]:
    """Refuse rules that name what does not exist, which would otherwise never apply.

    Parameters
    ----------
    rules : sequence of Rule
        The rules.
    classes : sequence of LabelClass
        The classes that the model maps.
    raster : Raster
        The image, whose bands decide the features.
    parcels : Parcels or None
        Their fields may be named too.

    Returns
    -------
    tuple of LabelClass
        The model's classes, then those that the rules add.
    """
    known = list(classes)
    features = ["confidence", *GEOMETRY, *spectral_names(raster.bands), *TEXTURE_FEATURES]
    fields = parcels.fields if parcels else []
    for rule in rules:
        names = [each.name for each in known]
        for test in _tests(rule.condition):
            problem = _problem(test, names, features, fields, parcels)
            if problem:
                raise InputError(f"In the rule '{rule.text}', {problem}.")
        if _position(rule.target, names) is None:
            known.append(_new_class(rule.target, known))
    return tuple(known)


def _tests(condition: Condition) -> Iterator[IsClass | Compares | Borders]:
    if isinstance(condition, Joins):
        for part in condition.parts:
            yield from _tests(part)
    else:
        yield condition


def _problem(
    test: IsClass | Compares | Borders,
    names: list[str],
    features: list[str],
    fields: list[str],
    parcels: Parcels | None,
) -> str | None:
    if not isinstance(test, Compares):
        is_known = _position(test.name, names) is not None
        return None if is_known else f"'{test.name}' is no class. The classes are: {listing(names, 30)}"
    if _position(test.name, features) is not None:
        is_numeric = True
    elif parcels and (field := _position(test.name, fields)) is not None:
        is_numeric = pd.api.types.is_numeric_dtype(parcels.features[fields[field]])
    else:
        return f"'{test.name}' is no feature or field. There are: {listing([*fields, *features], 60)}"
    if is_numeric:
        return None if _NUMBER.fullmatch(test.value) else f"'{test.value}' is not a number such as 0.25"
    return None if test.sign in ("=", "==", "!=") else f"'{test.name}' holds text, so use = or !="


def _position(name: str, names: Sequence[str]) -> int | None:
    """Find a name in any letter case."""
    folded = [each.casefold() for each in names]
    return folded.index(name.casefold()) if name.casefold() in folded else None


def _new_class(name: str, known: Sequence[LabelClass]) -> LabelClass:
    codes = [each.code for each in known]
    keeps_code = _WHOLE_CODE.fullmatch(name) and int(name) not in codes
    return LabelClass(int(name) if keeps_code else max(codes) + 1, name)


@dataclass(frozen=True)
class RuleSubjects:
    """The objects of a map, measured only as far as some rule asks. Arrays are indexed by id.

    Attributes
    ----------
    raster : Raster
        The image.
    objects : Plane
        Each pixel's object.
    confidence : ndarray
        The probability of each object's class.
    class_names : list of str
        The classes whose ranks, from 1, the rules read and write.
    parcels : Parcels or None
        The polygons that the objects are, if they were given.
    """

    raster: Raster
    objects: Plane
    confidence: np.ndarray
    class_names: list[str]
    parcels: Parcels | None
    runner: Runner

    def reclassified(self, rule: Rule, ranks: np.ndarray) -> np.ndarray:
        """Return each object's class rank after a rule, given those before it."""
        polygons = np.arange(len(ranks)) if self.parcels else class_patches(ranks, self._borders)[0]
        applies = self._holds(rule.condition, ranks, polygons) & (ranks > 0)
        return np.where(applies, self._rank(rule.target), ranks).astype(ranks.dtype)

    @cached_property
    def areas_m2(self) -> np.ndarray:
        """The ground that each object covers."""
        if self.parcels:
            return np.insert(self.parcels.areas_m2, 0, 0)
        extents = zonal.object_extents(self.objects, self._count)
        return extents.counts * self.raster.grid.pixel_areas_m2(extents.centroids)

    def _rank(self, name: str) -> int:
        return [each.casefold() for each in self.class_names].index(name.casefold()) + 1

    def _holds(self, condition: Condition, ranks: np.ndarray, polygons: np.ndarray) -> Any:
        match condition:
            case Joins(word, parts):
                found = np.array([self._holds(part, ranks, polygons) for part in parts])
                return {"and": found.all(axis=0), "or": found.any(axis=0), "not": ~found[0]}[word]
            case IsClass(name):
                return ranks == self._rank(name)
            case Borders(name, sign, share):
                return OPERATORS[sign](self._border_shares(ranks == self._rank(name), polygons), share)
            case Compares(name, sign, value):
                values = pd.Series(self._values(name.casefold(), polygons))
                if pd.api.types.is_numeric_dtype(values):
                    holds = OPERATORS[sign](values, float(value))
                else:
                    holds = OPERATORS[sign](
                        values.astype("string").str.strip().str.casefold(), value.casefold()
                    )
                return (holds & values.notna()).fillna(False).to_numpy(bool)

    def _border_shares(self, is_class: np.ndarray, polygons: np.ndarray) -> np.ndarray:
        """Of the border that each object's polygon shares with others, find how much is with a class."""
        own, other = np.vstack([self._borders.pairs, self._borders.pairs[:, ::-1]]).T
        lengths = np.tile(self._borders.lengths, 2) * (polygons[own] != polygons[other])
        count = polygons.max() + 1
        along = np.bincount(polygons[own], lengths * is_class[other], count)
        return (along / np.bincount(polygons[own], lengths, count).clip(1))[polygons]

    def _values(self, name: str, polygons: np.ndarray) -> Any:
        if name == "confidence":
            return self.confidence
        if name == "area_m2":
            return np.bincount(polygons, self.areas_m2)[polygons]
        if name in GEOMETRY:
            return self._spatial(polygons)[name]
        if name in TEXTURE_FEATURES:
            return self._own_spatial[name]
        if self.parcels and _position(name, spectral_names(self.raster.bands)) is None:
            fields = self.parcels.features.rename(columns=lambda field: str(field).casefold())
            return fields[name].reindex(range(-1, self._count)).reset_index(drop=True)
        return self._spectral[name]

    @property
    def _count(self) -> int:
        return len(self.confidence) - 1

    @cached_property
    def _borders(self) -> zonal.Borders:
        return zonal.object_borders(self.objects, self.runner)

    @cached_property
    def _pixels(self) -> np.ndarray:
        return zonal.object_extents(self.objects, self._count).counts

    @cached_property
    def _spectral(self) -> Features:
        measured = measure_spectral(self.raster, self.objects, self._count, self.runner)
        seen = self._pixels > 0
        return {
            name.casefold(): np.where(seen, np.insert(each, 0, 0), np.nan) for name, each in measured.items()
        }

    @cached_property
    def _own_spatial(self) -> Features:
        return self._spatial(np.arange(self._count + 1))

    def _spatial(self, groups: np.ndarray) -> Features:
        """Measure the textures and shapes of groups of objects. One that has no pixel gets NaN."""
        seen = np.bincount(groups, self._pixels) > 0
        seen[0] = False
        numbers = (np.cumsum(seen) * seen)[groups].astype(np.int32)
        measured = measure_spatial(
            self.raster, looked_up(self.objects, numbers), int(seen.sum()), self.runner
        )
        return {name: np.append(np.nan, each)[numbers] for name, each in measured.items()}
