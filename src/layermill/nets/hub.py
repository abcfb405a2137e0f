"""Published models by their Hugging Face name, or from a folder. Those that layermill names are pinned."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from layermill.errors import InputError
from layermill.gis.files import PathLike

log = logging.getLogger(__name__)

WEIGHTS_FILE = "model.safetensors"


class Pin(NamedTuple):
    """The commit of a model that was tested, and the SHA-256 of its weights."""

    revision: str
    sha256: str


PINS = {
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "facebook/dinov2-base": Pin(
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "facebook/sam-vit-base": Pin(
        "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
        "892c410e496344e527255ccdcb2cb7244a609acb5389c7c4fdba1288f861c579",
    ),
    "google/siglip2-base-patch16-224": Pin(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    ),
    "timm/resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet34.a1_in1k": Pin(
        "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
    ),
}


def pretrained_folder(source: PathLike, files: Sequence[str] = (WEIGHTS_FILE,)) -> Path:
    """Find a model's files, downloading them the first time.

    Parameters
    ----------
    source : str or path
        A folder, or a name on Hugging Face. One of the `PINS` must have the pinned weights.
    files : sequence of str
        The names of the files that are needed.

    Returns
    -------
    Path
        A folder that holds them.
    """
    if Path(source).is_dir():
        if missing := [name for name in files if not Path(source, name).is_file()]:
            raise InputError(f"{source}: has no {missing[0]}. Give the folder that holds the model's files.")
        return Path(source)
    pin = PINS.get(str(source))
    try:
        paths = [_fetched(str(source), name, pin) for name in files]
    except Exception as error:  # each version of the hub's client raises its own HTTP library's errors
        raise InputError(
            f"{source}: is not a folder, and could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Check the name, the network and any proxy, or fetch "
            f"{' and '.join(files)} of that model elsewhere and give their folder with `weights`."
        ) from error
    folder = paths[0].parent
    if pin and WEIGHTS_FILE in files:
        _verify(folder / WEIGHTS_FILE, pin.sha256)
    return folder


def _fetched(model: str, name: str, pin: Pin | None) -> Path:
    """A file that is already here is used without asking the network."""
    import huggingface_hub

    revision = pin.revision if pin else None
    cached = huggingface_hub.try_to_load_from_cache(model, name, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading %s of %s, once.", name, model)
    return Path(huggingface_hub.hf_hub_download(model, name, revision=revision))


def _verify(weights: Path, sha256: str) -> None:
    """Hashing takes seconds, so a file that has passed is noted, and hashed again only if it changes."""
    status = weights.stat()
    passed = weights.parents[2] / f".checked-{sha256[:16]}-{status.st_size}-{status.st_mtime_ns}"
    if passed.exists():
        return
    with weights.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != sha256:
        raise InputError(
            f"{weights}: is not the published file (its checksum differs). "
            f"Delete {weights.parents[2]} to download it again."
        )
    with suppress(OSError):  # a read-only cache is hashed each time
        passed.touch()
