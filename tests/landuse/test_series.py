import numpy as np
import pytest
import rasterio

from layermill import InputError, landuse
from layermill.landuse.inputs import open_image

DAYS = {"2021-03-01": 0, "2021-03-11": 10, "2021-04-10": 40, "2021-04-20": 50}


@pytest.mark.parametrize("form", ["bands", "files", "stated"])
def test_gaps_are_interpolated_by_the_day_however_the_dates_come(geotiff, form):
    truth = np.array([[100 + day, 900 - 2 * day] for day in DAYS.values()], "float32")
    stack = np.tile(truth[:, :, None, None], (1, 1, 8, 8))
    stack[1] = np.nan  # a date that is all cloud
    stack[3, :, 0, 0] = np.nan
    stack[2:, :, 7, 7] = np.nan
    options = {}
    if form == "files":
        image = [geotiff(one, f"scene_{day}.tif") for day, one in zip(DAYS, stack, strict=True)][::-1]
    elif form == "bands":
        image = geotiff(stack.swapaxes(0, 1).reshape(8, 8, 8), "stack.tif")
        with rasterio.open(image, "r+") as dataset:
            dataset.descriptions = [f"{day}_{name}" for name in ("wet", "green") for day in DAYS]
    else:
        image, options = stack.reshape(8, 8, 8), {"dates": list(DAYS)}
    found = open_image(image, season=True, **options).read()
    assert found.pixels[:8, 4, 4] == pytest.approx(truth.ravel())
    assert found.pixels[8:11, 4, 4] == pytest.approx([100, 150, 0.84])
    assert found.pixels[6:8, 0, 0] == pytest.approx(truth[2])
    assert np.argwhere(~found.valid).tolist() == [[7, 7]]
    with pytest.raises(InputError, match="no pixel is valid on 4.*`min_dates`"):
        open_image(image, min_dates=4, **options)


def test_unlike_layers_with_dates_in_their_names_are_no_series(geotiff):
    layer = np.random.default_rng(0).random((8, 8), "float32")
    names = ["dem_2019-01-01.tif", "ndvi_2020-01-01.tif", "radar_2021-01-01.tif"]
    assert len(open_image([geotiff(layer, name) for name in names], season=True).bands) == 3


def test_a_series_with_a_gap_in_every_pixel_is_mapped_and_its_model_reopens(fields, tmp_path):
    rng = np.random.default_rng(0)
    peaks = np.unique(fields.names, return_inverse=True)[1] * 3 + 1
    stack = np.exp(-((np.arange(9)[:, None, None] - peaks) ** 2) / 6) + rng.normal(0, 0.03, (9, 96, 96))
    stack[rng.random(stack.shape).argsort(axis=0) < 3] = np.nan
    mapped = landuse.run(stack, labels=fields.labels, dates=9, skip_validation=True)
    assert np.mean(mapped.codes == (peaks + 2) // 3) > 0.98
    mapped.model.save(tmp_path / "model")
    assert np.array_equal(landuse.run(stack, model=tmp_path / "model", dates=9).codes, mapped.codes)


@pytest.mark.parametrize(
    ("times", "filled"),
    [
        (np.array(["2021-03-01", "2021-03-11", "2021-03-31", "2021-04-10"], "M8[ns]"), 20),
        (np.array(["2021-03-01T10:00", "2021-03-01T10:01", "2021-03-31", "2021-04-10"], "M8[ns]"), 10),
        (np.arange(4), 25),
    ],
    ids=["days", "two scenes of a day", "steps"],
)
def test_an_xarray_array_with_a_time_dimension_is_a_series(times, filled):
    xarray = pytest.importorskip("xarray")
    values = np.array([10, np.nan, 40, 70])[:, None, None, None] * np.ones((2, 8, 8))
    array = xarray.DataArray(values, {"time": times, "band": ["wet", "green"]}, ("time", "band", "y", "x"))
    found = open_image(array).read()
    assert found.valid.all()
    assert found.pixels[::2, 0, 0] == pytest.approx([10, filled, 40, 70], abs=0.01)
