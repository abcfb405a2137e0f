"""Label the land-use sample in the workbench, and photograph the page.

python -m docs.make_workbench_picture
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import rasterio
from playwright.sync_api import sync_playwright

from layermill.landuse import sample
from tests.workbench.driving import Server, User, launch


def label(user: User) -> None:
    with rasterio.open(sample.IMAGE) as image:
        to_pixels = ~image.transform
    user.tab("Land use")
    for name, labels in gpd.read_file(sample.LABELS).groupby("class"):
        user.add_class(name)
        for centre in labels.centroid:
            user.click(*to_pixels @ (centre.x, centre.y))
    user.rest().sees("Estimated accuracy")
    user.page.wait_for_timeout(5000)  # the last clicks may still be on their way
    user.rest()


if __name__ == "__main__":
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        (Path(folder) / "naip.tif").write_bytes(sample.IMAGE.read_bytes())
        server = Server("naip.tif", cwd=folder)
        try:
            user = User(launch(playwright)).open(server.address)
            label(user)
            user.page.screenshot(path=Path(__file__).parent / "images/workbench.jpg", quality=75)
        finally:
            server.kill()
