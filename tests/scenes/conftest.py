import numpy as np
import pytest
from PIL import ExifTags, Image


def _stripes(angle, seed):
    """Noisy stripes whose direction and tint stand for a site, and whose phase and noise for one photo."""
    rng = np.random.default_rng([seed, angle])
    rows, columns = np.mgrid[:96, :128]
    across = columns * np.cos(np.radians(angle)) + rows * np.sin(np.radians(angle))
    blotches = np.asarray(Image.fromarray(rng.normal(size=(5, 6)).astype("f4")).resize((128, 96)))
    grey = 120 + 45 * np.sin(across / 1.6 + rng.uniform(0, 6)) * np.exp(blotches / 2) + 25 * blotches
    tint = 25 * np.cos(np.radians(2 * angle + np.array([0, 120, 240])))
    return np.clip(grey[..., None] + tint + rng.normal(0, 6, (96, 128, 1)), 0, 255).astype(np.uint8)


def _save(path, pixels, time=None, position=None, orientation=None):
    exif = Image.Exif()
    if time:
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: time}
    if position:
        lon, lat = position
        parts = [(int(abs(angle)), abs(angle) % 1 * 60, 0) for angle in (lat, lon)]
        exif[ExifTags.IFD.GPSInfo] = {1: "NS"[lat < 0], 2: parts[0], 3: "EW"[lon < 0], 4: parts[1]}
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, exif=exif.tobytes(), quality=95)
    return path


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def stripes():
    return _stripes


@pytest.fixture(scope="session")
def save_photo():
    return _save


@pytest.fixture(scope="session")
def sites():
    """Each site's stripe angle and position."""
    return {"fen": (0, (-3.25, -40.5)), "=marsh <b>": (60, (120.5, 33.25)), "盐城": (120, (120.75, 33.25))}


@pytest.fixture(scope="session")
def survey(tmp_path_factory, sites):
    """A table of three sites, each with three visits of two geotagged photos."""
    folder, lines = tmp_path_factory.mktemp("survey"), ["file,label"]
    for label, (angle, position) in sites.items():
        for number in range(6):
            time = f"2021:0{1 + number // 2}:10 09:0{number}:00"
            _save(folder / f"{angle}" / f"{number}.jpg", _stripes(angle, number), time, position)
            lines.append(f"{angle}/{number}.jpg,{label}")
    (folder / "labels.csv").write_text("\n".join(lines), "utf-8")
    return folder / "labels.csv"


@pytest.fixture(scope="session")
def model(survey):
    from layermill import scenes

    return scenes.train(survey, method="gist", top=3)
