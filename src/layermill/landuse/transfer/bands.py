"""Which bands of one image stand for those of another."""

from collections.abc import Sequence

import numpy as np

from layermill.errors import InputError, listing
from layermill.gis.raster.bands import Band
from layermill.gis.raster.image import Raster
from layermill.landuse.features.sensors import band_label

_SAME_BAND_NM = 12
# Tables and products disagree by this much on the centre of one wide band, such as Sentinel-2's B12.
_SAME_NAME_NM = 30
_MATCHABLE_NM = 60


def matching_bands(
    raster: Raster, wanted: Sequence[Band], dropped: int = 0, match: bool = False
) -> list[int]:
    """Find a model's bands in an image.

    Parameters
    ----------
    raster : Raster
        The image.
    wanted : sequence of Band
        The model's bands.
    dropped : int
        How many more its training image had, which were all nodata.
    match : bool
        Take the nearest wavelengths, and accept an image with more bands.

    Returns
    -------
    list of int
        The position of each wanted band in the image.
    """
    offered = raster.bands
    positions = band_positions(raster, wanted, dropped, match)
    alike = len(offered) + len(raster.dropped) in (len(wanted), len(wanted) + dropped)
    if positions is None or not (alike or match):
        nearest = "give `sensor` to name them" if match else "add `match=True` to take the nearest"
        raise InputError(
            f"{raster.name}: its {len(offered)} bands ({described(offered)}) are not the model's "
            f"{len(wanted)} ({described(wanted)}). Pick them with `bands`, {nearest}, or train on this image."
        )
    return positions


def band_positions(raster: Raster, wanted: Sequence[Band], dropped: int, match: bool) -> list[int] | None:
    """Match bands by wavelength, else by name, else by order. The parameters are as for `matching_bands`."""
    offered = raster.bands
    names = [band.name.lower() for band in offered]
    in_order = list(range(len(offered)))
    has_names = all(band.name.lower() in names for band in wanted)
    by_name = [names.index(band.name.lower()) for band in wanted] if has_names else None
    if all(band.wavelength_nm for band in (*wanted, *offered)):
        own, other = (np.array([band.wavelength_nm for band in bands]) for bands in (wanted, offered))
        gaps = np.abs(own[:, None] - other)
        if len(own) == len(other) and gaps.diagonal().max() <= 1:
            return in_order
        if gaps.min(axis=1).max() <= (_MATCHABLE_NM if match else _SAME_BAND_NM):
            return gaps.argmin(axis=1).tolist()
        return by_name if by_name and np.abs(own - other[by_name]).max() <= _SAME_NAME_NM else None
    if by_name or len(offered) != len(wanted):
        return by_name
    is_in_doubt = dropped or raster.dropped or _known_to_differ(wanted, offered)
    return in_order if match or not is_in_doubt else None


def _known_to_differ(wanted: Sequence[Band], offered: Sequence[Band]) -> bool:
    known = [[band.colour or band_label(band) for band in pair] for pair in zip(wanted, offered, strict=True)]
    return any(all(pair) and pair[0] != pair[1] for pair in known)


def described(bands: Sequence[Band]) -> str:
    """List a few bands for a message, by colour, wavelength or name."""
    return listing(
        (f"{b.wavelength_nm:.0f} nm" if b.wavelength_nm and not b.colour else b.name for b in bands), 5
    )
