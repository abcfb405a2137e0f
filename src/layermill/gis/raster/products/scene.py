"""What each kind of product has to say: which file is which, and what its numbers mean."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from layermill.gis.raster.bands import Band
from layermill.gis.raster.products.members import Member


class Role(NamedTuple):
    """What a file's name says that it is."""

    #: The same for all the files of one acquisition.
    scene: str
    #: Pan and thermal bands are read only when their files are named. Masks and previews never are.
    kind: Literal["band", "pan", "thermal", "auxiliary"]
    label: str = ""
    #: Bands are stacked in this order.
    order: float = 0
    #: Of files with one label, that with the lowest rank is used.
    rank: int = 0


class Mission(NamedTuple):
    """A kind of product."""

    name: str
    #: Tells a file's role from its name, or gives None for another mission's file.
    role_of: Callable[[str], Role | None]
    #: Describes the bands of one of a scene's files, given how many the file holds.
    bands_of: Callable[["Scene", Member, int], list[Band]]


@dataclass(frozen=True, eq=False)
class Scene:
    """One acquisition.

    Attributes
    ----------
    mission : Mission
        Its kind.
    name : str
        Its identifier.
    files : list of Member
        The band files to read, in order.
    beside : list of Member
        All the files of its product, metadata and masks included.
    unused : list of Member
        The rasters that the user's input held, and that are not read as bands.
    """

    mission: Mission
    name: str
    files: Sequence[Member]
    beside: Sequence[Member]
    unused: Sequence[Member] = ()

    def role(self, file: Member) -> Role:
        """Return the role of one of `files`."""
        role = self.mission.role_of(file.name)
        assert role is not None
        return role

    def find(self, pattern: str) -> Member | None:
        """Return the first file of the product whose whole name fits a regular expression."""
        return next((file for file in self.beside if re.fullmatch(pattern, file.name, re.IGNORECASE)), None)
