import os
import struct
from datetime import datetime

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from layermill import InputError
from layermill.scenes.photos.inventory import list_photos
from layermill.scenes.photos.reading import read_photo, time_in_name


def difference(path, expected):
    return np.abs(np.asarray(read_photo(path).image, float) - expected).mean()


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".TIF", ".webp", ".HEIC"])
def test_each_format_is_turned_upright_and_keeps_its_exif(tmp_path, stripes, save_photo, suffix):
    if suffix == ".HEIC":
        pytest.importorskip("pillow_heif").register_heif_opener()
    upright = stripes(20, 0)
    path = save_photo(
        tmp_path / f"湿地 1{suffix}", np.rot90(upright), "2020:05:06 07:08:09", (-70.25, -33.5), 6
    )
    photo = read_photo(path)
    assert difference(path, upright) < 4
    assert (photo.time, photo.lon, photo.lat) == (datetime(2020, 5, 6, 7, 8, 9), -70.25, -33.5)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("tag", [(296, 4, 1, b"\xff" * 4), (282, 2, 3, b"72")])
def test_odd_or_damaged_tags_do_not_cost_the_photo(tmp_path, stripes, suffix, tag):
    path, upright = tmp_path / f"a{suffix}", stripes(20, 0)
    tags = b"".join(struct.pack("<HHI4s", *entry) for entry in ((274, 3, 1, b"\6"), tag))
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    Image.fromarray(np.rot90(upright)).save(path, exif=exif, quality=95)
    assert difference(path, upright) < 4
    Image.fromarray(upright).save(path, exif=b"Exif\0\0 not tags at all", quality=95)
    assert difference(path, upright) < 4


def test_an_array_that_overshoots_white_is_not_black():
    assert difference(np.array([[0.2, 1.02]]), np.array([[[51], [255]]])) == 0


def test_a_phones_200_megapixels_are_read_and_a_false_size_is_refused(tmp_path):
    Image.new("L", (16_320, 12_240), 90).save(path := tmp_path / "phone.jpg")
    usual_limit = Image.MAX_IMAGE_PIXELS
    pixels = np.asarray(read_photo(path).image)
    assert pixels.shape == (306, 408, 3) and (pixels == 90).all()
    size = struct.pack(">HH", 12_240, 16_320)
    path.write_bytes(path.read_bytes().replace(size, struct.pack(">HH", 60_000, 60_000), 1))
    with pytest.raises(InputError, match="Too large"):
        read_photo(path)
    assert usual_limit == Image.MAX_IMAGE_PIXELS < 100_000_000


def test_an_accent_spelt_in_two_ways_is_one_label(tmp_path):
    (tmp_path / "t.csv").write_text("file,label\na.jpg,pr\u00e9\nb.jpg,pre\u0301\n", "utf-8")
    assert set(list_photos(tmp_path / "t.csv", labelled=True)["label"]) == {"pr\u00e9"}


def test_grey_deep_and_transparent_pixels(tmp_path, stripes):
    grey = stripes(20, 0)[..., 0]
    forms = {"a.png": grey, "b.png": grey.astype(np.uint16) * 257, "c.tif": (grey / 255).astype(np.float32)}
    for name, pixels in (forms | {"d.png": np.dstack([grey, 0 * grey + 255])}).items():
        Image.fromarray(pixels).save(tmp_path / name)
        assert difference(tmp_path / name, grey[..., None]) == 0
    Image.fromarray(np.dstack([grey] * 3 + [0 * grey])).save(tmp_path / "clear.png")
    assert difference(tmp_path / "clear.png", 255) == 0


def test_a_camera_without_a_fix_or_a_clock_gives_neither(tmp_path, stripes, save_photo):
    photo = read_photo(save_photo(tmp_path / "a.jpg", stripes(0, 0), "0000:00:00 00:00:00", (0, 0)))
    assert photo.time is None
    assert np.isnan(photo.lon)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_files_are_read_or_refused_with_a_reason(tmp_path, stripes, save_photo):
    rng, refused = np.random.default_rng(0), 0
    for suffix in (".jpg", ".png", ".tif", ".webp"):
        path = save_photo(tmp_path / f"a{suffix}", stripes(0, 0), "2020:05:06 07:08:09", (1, 2))
        whole = np.frombuffer(path.read_bytes(), np.uint8)
        for trial in range(40):
            damaged = whole[: rng.integers(len(whole)) if trial % 4 == 0 else None].copy()
            damaged[rng.integers(min(300, len(damaged)), size=2)] = rng.integers(256, size=2)
            path.write_bytes(damaged.tobytes())
            try:
                assert read_photo(path).image.mode == "RGB"
            except InputError:
                refused += 1
    assert refused >= 40


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("IMG_20210704_153000", datetime(2021, 7, 4, 15, 30)),
        ("PXL_20210704_153000123", datetime(2021, 7, 4, 15, 30)),
        ("cam_2014_12_17_120004", datetime(2014, 12, 17, 12, 0, 4)),
        ("marsh 2021-07-04", datetime(2021, 7, 4)),
        ("2020091801_inlet", None),
        ("20211399", None),
    ],
)
def test_times_in_names(name, time):
    assert time_in_name(name) == time


def test_real_cameras(data):
    folder = data / "scenes" / "camera"
    nikon = read_photo(folder / "DSCN0010.jpg")
    assert (nikon.lon, nikon.lat) == pytest.approx((11.885, 43.467), abs=1e-3)
    assert (
        difference(folder / "landscape_6.jpg", np.asarray(read_photo(folder / "landscape_1.jpg").image)) < 20
    )
    assert np.asarray(read_photo(next((data / "awkward").rglob("cmyk.jpg"))).image)[5, 5].max() < 12
    pytest.importorskip("pillow_heif")
    assert read_photo(folder / "IMG_5195.HEIC").lat == pytest.approx(39.051, abs=1e-3)


def test_folders_give_labels_and_strays_are_passed_over(tmp_path):
    wanted = ["a/1.JPG", "a/june/deep/2.webp", "沼泽/3.png"]
    for name in [*wanted, "a/._1.JPG", "a/Thumbs.db", "a/@eaDir/1.jpg", ".cache/4.jpg", "loose.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    if os.name == "posix":
        (tmp_path / "a" / "circle").symlink_to(tmp_path)
    photos = list_photos(tmp_path, labelled=True, group="folder")
    assert list(photos["source"]) == [tmp_path / name for name in wanted]
    assert list(photos["label"]) == ["a", "a", "沼泽"]
    assert list(photos["group"]) == ["a", "a/june", "沼泽"]


def test_notes_among_photos_and_closed_folders_are_passed_over(tmp_path, monkeypatch, caplog):
    for name in ("a.jpg", "notes.txt"):
        (tmp_path / name).write_text("hello")
    assert list(list_photos(tmp_path.glob("*"))["source"]) == [tmp_path / "a.jpg"]

    def scandir(folder, original=os.scandir):
        if folder.name == "lost+found":
            raise PermissionError(13, "Permission denied")
        return original(folder)

    (tmp_path / "lost+found").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    assert list(list_photos(tmp_path)["source"]) == [tmp_path / "a.jpg"]
    assert "cannot be opened: Permission denied): lost+found" in caplog.text


def test_dates_and_times_in_two_columns(tmp_path):
    rows = ["2021-07-04,9:05", "2021/7/4,1530", "20210704,", ",1530", "4 July,2021:07:04 08:00:00"]
    (tmp_path / "t.csv").write_text("file,Date,Time\n" + "".join(f"a.jpg,{row}\n" for row in rows))
    times = list_photos(tmp_path / "t.csv", group="date")["time"].dt.strftime("%Y%m%d %H:%M").fillna("")
    assert list(times) == ["20210704 09:05", "20210704 15:30", "20210704 00:00", "", "20210704 08:00"]


def test_a_dataframe_is_read_like_its_file(tmp_path):
    columns = {"File name": ["a.jpg", "b.jpg"], "Habitat": ["fen ", ""], "Longitude": 1.5, "Latitude": 2.5}
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    for source in (pd.DataFrame(columns), tmp_path / "t.csv"):
        photos = list_photos(source, labelled=True)[["file", "label", "lon", "lat"]]
        assert photos.to_numpy().tolist() == [["a.jpg", "fen", 1.5, 2.5]]


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    text = "Survey\r\nLatitude;Site;File name;Longitude;Date;Use\r\n"
    text += "1,5;007;a\\1.jpg;-2,25;2021/7/4 15:30;yes\r\n"
    (tmp_path / "t.csv").write_text(text + ";;;;;\r\n;8;b.jpg;;;no\r\n", "utf-8-sig", newline="")
    photos = list_photos(tmp_path / "t.csv", labelled=True, field="site", where="use=yes")
    row = ["a/1.jpg", tmp_path / "a" / "1.jpg", "007", pd.Timestamp("2021-07-04 15:30"), -2.25, 1.5]
    assert photos.drop(columns="group").to_numpy().tolist() == [row]


def test_an_ambiguous_date_is_not_guessed(tmp_path, caplog):
    (tmp_path / "t.csv").write_text("file,date\na.jpg,01/02/2024\n")
    assert list_photos(tmp_path / "t.csv")["time"].isna().all()
    assert "line 2: '01/02/2024'" in caplog.text


def test_a_geodataframe_gives_positions_in_degrees():
    points = gpd.points_from_xy([500_000], [0], crs=32650)
    photos = list_photos(
        gpd.GeoDataFrame({"file": ["a.jpg"], "Site": [7]}, geometry=points), labelled=True, field="site"
    )
    assert photos.loc[0, ["label", "lon", "lat"]].tolist() == ["7", pytest.approx(117), pytest.approx(0)]


def test_swapped_coordinates_are_refused(tmp_path):
    (tmp_path / "t.csv").write_text("file,lon,lat\na.jpg,33,120\n")
    with pytest.raises(InputError, match="line 2: lon and lat"):
        list_photos(tmp_path / "t.csv")
