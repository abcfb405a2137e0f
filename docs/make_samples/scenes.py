"""Paint made-up field photos of four habitats, each with the time and position that a camera would record."""

import shutil
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from PIL import ExifTags, Image, ImageDraw
from scipy import ndimage

from docs.make_samples import SAMPLES

FOLDER = SAMPLES / "scenes"
WIDTH, HEIGHT = 512, 384  # painted at twice the size that is saved
SITES_A_CLASS, LABELLED_A_SITE, NEW_A_CLASS = 4, 2, 3
Pen = ImageDraw.ImageDraw


def clouds(rng: Generator, down: float, across: float) -> np.ndarray:
    """Return smooth noise of variance 1."""
    field = ndimage.gaussian_filter(rng.standard_normal((HEIGHT, WIDTH)), (down, across))
    return field / field.std()


def shade(rng: Generator, colour: tuple, low: float = 0.7, high: float = 1.2) -> tuple[int, ...]:
    return tuple(
        np.clip(np.multiply(colour, rng.uniform(low, high)) + rng.normal(0, 4, 3), 0, 255).astype(int)
    )


def backdrop(rng: Generator, horizon: int, ground: tuple) -> Image.Image:
    """Return a cloudy sky over a distant line of trees and bare ground."""
    rows = np.arange(HEIGHT)[:, None]
    white = np.clip(0.6 * rows / horizon + 0.25 * clouds(rng, 7, 30) + rng.uniform(-0.1, 0.4), 0, 1)[
        ..., None
    ]
    picture = white * (232, 235, 238) + (1 - white) * (105, 155, 215)
    skyline = horizon - rng.uniform(4, 14) - 3 * clouds(rng, 1, 25)[0] - 1.5 * clouds(rng, 1, 2)[0]
    picture[rows > skyline] = (72, 96, 84)
    picture[horizon:] = ((1 + 0.08 * clouds(rng, 3, 14))[..., None] * ground)[horizon:]
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8))


def scattered(rng: Generator, horizon: int, count: int) -> zip:
    """Return the column, row and nearness of things on the ground, the furthest first."""
    near = np.sort(1.15 * rng.random(count) ** 1.8)
    return zip(
        rng.uniform(-10, WIDTH + 10, count), horizon + near * (HEIGHT - horizon), near + 0.08, strict=True
    )


def reeds(rng: Generator, horizon: int) -> Image.Image:
    photo = backdrop(rng, horizon, (70, 72, 40))
    pen = Pen(photo)
    colour = np.array((120, 145, 65)) + rng.random() * np.array((70, 20, 35))
    wind = rng.normal(0, 0.08)
    for x, y, near in scattered(rng, horizon, 3500):
        tall = near * rng.uniform(120, 250)
        lean = rng.normal(wind, 0.07) * tall
        tip = (x + lean, y - tall)
        pen.line([(x, y), (x + 0.3 * lean, y - tall / 2), tip], shade(rng, colour, 0.5), 1 + int(2 * near))
        if rng.random() < 0.25:
            pen.line(
                [tip, (tip[0] + 5 * near, tip[1] - 20 * near)], shade(rng, (135, 105, 80)), int(5 * near)
            )
    return photo


def open_water(rng: Generator, horizon: int) -> Image.Image:
    photo = np.array(backdrop(rng, horizon, (0, 0, 0)))
    rows, columns = np.mgrid[horizon:HEIGHT, :WIDTH]
    near = (rows - horizon) / (HEIGHT - horizon)
    ripples = (1 - near) * clouds(rng, 0.8, 7)[horizon:] + near * clouds(rng, 2.2, 20)[horizon:]
    mirrored = np.clip(horizon - 0.8 * (rows - horizon) + 7 * ripples, 0, horizon - 1).astype(int)
    light = 0.85 - 0.3 * near + rng.uniform(0.05, 0.11) * ripples
    photo[horizon:] = np.clip(photo[mirrored, columns] * light[..., None] * (0.8, 0.93, 1), 0, 255)
    return Image.fromarray(photo)


def shingle(rng: Generator, horizon: int) -> Image.Image:
    photo = backdrop(rng, horizon, (85, 80, 72))
    pen = Pen(photo)
    size = rng.uniform(11, 18)
    for x, y, near in scattered(rng, horizon + 3, 7000):
        across = near * size * rng.uniform(0.4, 1.3)
        down = across * rng.uniform(0.5, 0.8)
        stone = shade(rng, (168, 158, 142), 0.6, 1.25)
        for scale, lift, light in ((1.05, -0.3, 0.35), (1, 0, 0.85), (0.75, 0.2, 1)):
            middle = y - lift * down
            box = (x - scale * across, middle - scale * down, x + scale * across, middle + scale * down)
            pen.ellipse(box, tuple(int(light * part) for part in stone))
    return photo


def woodland(rng: Generator, horizon: int) -> Image.Image:
    floor = horizon + 90
    photo = backdrop(rng, floor, (84, 74, 44))
    pen = Pen(photo)

    def leaves(count: int, top: float, bottom: float, size: float, colour: tuple) -> None:
        for centre in rng.uniform((0, top), (WIDTH, bottom), (count, 2)):
            lit = shade(rng, colour, 0.55, 1.3)
            for x, y in rng.normal(centre, (5 * size, 3 * size), (40, 2)):
                pen.ellipse((x - size, y - 0.6 * size, x + size, y + 0.6 * size), shade(rng, lit))

    leaves(420, 0, floor, 3, (88, 125, 66))
    leaves(70, floor, HEIGHT, 3, (100, 112, 52))
    for x, y, near in scattered(rng, floor, rng.integers(14, 26)):
        girth = 2 + near * rng.uniform(9, 17)
        top = x + rng.normal(0, 18)
        bark = shade(rng, (88, 74, 58))
        for left, light in ((-1, 1), (0.2, 0.6)):
            trunk = [
                (x + left * girth, y),
                (x + girth, y),
                (top + 0.7 * girth, 0),
                (top + 0.7 * left * girth, 0),
            ]
            pen.polygon(trunk, tuple(int(light * part) for part in bark))
    leaves(45, 0, 0.5 * floor, 4.5, (80, 128, 48))
    return photo


def save(rng: Generator, paint: Callable, path: Path, place: np.ndarray, time: datetime) -> None:
    photo = paint(rng, int(rng.integers(90, 170))).reduce(2)
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = "A made-up picture, painted by a script"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
    lon, lat = ((int(degrees), round(degrees % 1 * 60, 4), 0) for degrees in place + rng.normal(0, 1e-4, 2))
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: lat, 3: "E", 4: lon})
    path.parent.mkdir(parents=True, exist_ok=True)
    photo.save(path, quality=62, optimize=True, exif=exif)


def main() -> None:
    shutil.rmtree(FOLDER)
    rng = np.random.default_rng(0)
    habitats = {"open water": open_water, "reeds": reeds, "shingle": shingle, "woodland": woodland}
    corners = (15.0, 50.5), (15.12, 50.56)
    for label, paint in habitats.items():
        for site in range(SITES_A_CLASS):
            place = rng.uniform(*corners)
            for view in range(LABELLED_A_SITE):
                path = FOLDER / "labelled" / label / f"site{site + 1}_{view + 1}.jpg"
                save(rng, paint, path, place, datetime(2024, 6, 3 + site, 10, 5 * view))
    truth = []
    for number, label in enumerate(rng.permutation([*habitats] * NEW_A_CLASS), 1):
        name = f"new/IMG_{number:04}.jpg"
        time = datetime(2025, 6, 9, 8) + timedelta(minutes=40 * number)
        save(rng, habitats[label], FOLDER / name, rng.uniform(*corners), time)
        truth.append({"file": name, "label": label})
    pd.DataFrame(truth).to_csv(FOLDER / "truth.csv", index=False)


if __name__ == "__main__":
    main()
