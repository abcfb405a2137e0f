"""Classes and their pixels. They stand apart from the reader, so that applying a model imports no pandas."""

from dataclasses import dataclass

from layermill.gis.planes import Plane

#: In a plane of labels: claimed by two classes.
CONFLICT = -1


@dataclass(frozen=True)
class LabelClass:
    """One class of a set of labels.

    Attributes
    ----------
    code : int
        An integer label keeps its value. Text labels are numbered from 1 in sorted order.
    name : str
        The label as text.
    colour : str, optional
        Its colour in the source's legend, as ``#rrggbb``.
    """

    code: int
    name: str
    colour: str | None = None

    @property
    def is_text(self) -> bool:
        """Whether the class has a name other than its code."""
        return self.name != str(self.code)


@dataclass(frozen=True)
class Labels:
    """Labels on an image's grid.

    Attributes
    ----------
    plane : Plane
        1 for ``classes[0]``, 2 for ``classes[1]`` and so on, 0 where unlabelled, or `CONFLICT`.
    classes : tuple of LabelClass
        The classes.
    name : str
        What messages call the labels.
    off_image, without_class : int
        How many features were left out for each reason.
    has_codes : bool
        Whether the codes come from a raster, and so may be matched with another raster's.
    """

    plane: Plane
    classes: tuple[LabelClass, ...]
    name: str
    off_image: int = 0
    without_class: int = 0
    has_codes: bool = True
