"""GIST on one core against torchgist (pip install torchgist), and against the exact values."""

import numpy as np
import torch
from PIL import Image
from threadpoolctl import threadpool_limits
from torchgist.models import GIST

from benchmarks.measuring import best_seconds, data, target
from layermill.scenes import Gist


def main() -> None:
    pictures = [
        np.asarray(Image.open(path)) for path in sorted(data("scenes", "outdoor", "test").glob("*/*"))[::8]
    ]
    peer, tensors = GIST(), [torch.tensor(picture).permute(2, 0, 1).float() for picture in pictures]
    peer_seconds = best_seconds(lambda: [peer(tensor) for tensor in tensors])
    target("torchgist, ms a picture", 1000 * peer_seconds / len(pictures))
    for bank in ("classic", "half-peak"):
        seconds = best_seconds(lambda bank=bank: Gist(bank).transform(pictures))
        fast, exact = (Gist(bank, exact=exact).transform(pictures) for exact in (False, True))
        error = np.linalg.norm(fast - exact, axis=1) / np.linalg.norm(exact, axis=1)
        target(f"{bank}: ms a picture", 1000 * seconds / len(pictures))
        target(f"{bank}: times faster than torchgist", peer_seconds / seconds, at_least=4)
        target(f"{bank}: worst descriptor's error, % of its length", 100 * error.max(), at_most=1)
        target(f"{bank}: single values within 1%, %", 100 * np.mean(np.abs(fast / exact - 1) < 0.01))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
