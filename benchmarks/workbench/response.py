"""How soon the page answers, timed in headless Chromium on the same cores as the server.

python -m benchmarks.workbench.response [first panning landuse water]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyogrio
from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.measuring import data, scratch, target
from layermill import landuse
from tests.workbench.driving import Server, User, launch

SCAN = ("water", "sheets", "india_63P14_palamau_1918.jpg")
IMAGE = ("landuse", "neon_rgb", "yell_2048.tif")
WATER_LAYER = 2  # above the scan and the wetlands

# The time from the mouse's press to the frame in which a layer, counted from the bottom, is new and whole.
_STOPWATCH = """(layer) => {
  const canvas = document.querySelector('.canvas'), painter = () => canvas.dataset.drawn.split(' ')[layer];
  const before = painter();
  let start;
  addEventListener('mousedown', (event) => (start = event.timeStamp), {once: true, capture: true});
  window.answer = new Promise((resolve) => new MutationObserver(() => {
    if (painter() && painter() !== before) requestAnimationFrame(() => resolve(performance.now() - start));
  }).observe(canvas, {attributeFilter: ['data-drawn']}));
}"""

_COUNT_FRAMES = """() => {
  const frames = (window.frameTimes = []);
  const tick = (now) => { frames.push(now); if (window.frameTimes === frames) requestAnimationFrame(tick); };
  requestAnimationFrame(tick);
}"""


def answer_seconds(user: User, action, *arguments, layer: int = 1) -> float:
    user.page.evaluate(_STOPWATCH, layer)
    action(*arguments)
    return user.page.evaluate("window.answer") / 1000


def report(what: str, seconds: list[float], at_most: float | None = None) -> None:
    target(f"{what}, median of {len(seconds)} (s)", np.median(seconds), at_most=at_most)
    target("  the slowest (s)", max(seconds), at_most=at_most)


def first(user: User, serve) -> None:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        server = serve(data(*SCAN))
        user.open(server.address)
        seconds.append(time.perf_counter() - start)
        user.page.goto("about:blank")
        server.kill()
    report("From the command to the whole picture of a 40 MP JPEG", seconds, 3)


def panning(user: User, serve) -> None:
    if not (objects := scratch("workbench-objects.gpkg")).exists():
        landuse.segment(data(*IMAGE), object_size=34).save(objects)
    start, server = time.perf_counter(), serve(data(*IMAGE), objects)
    user.open(server.address)
    count = pyogrio.read_info(objects, layer="objects")["features"]
    target(f"From the command to the picture of {count:,} polygons (s)", time.perf_counter() - start)
    gaps, fills = [], []
    for _ in range(3):
        user.page.get_by_role("button", name="Zoom in").click()
        user.page.wait_for_timeout(400)  # the zoom's animation
        for across in (1, -1):
            user.rest().page.evaluate(_COUNT_FRAMES)
            user.drag((745 + 250 * across, 400 + 200 * across), (745 - 250 * across, 400 - 200 * across), 40)
            start = time.perf_counter()
            gaps += np.diff(user.rest().page.evaluate("window.frameTimes")).tolist()
            fills.append(time.perf_counter() - start)
    target("Frames a second while panning over them", 1000 / np.mean(gaps), at_least=30)
    target("  95th percentile of the time between frames (ms)", np.percentile(gaps, 95), at_most=50)
    report("  from the drag's end to the last tile", fills)


def land_use(user: User, serve) -> None:
    user.open(serve(data(*IMAGE)).address)
    start = time.perf_counter()
    user.tab("Land use")
    user.page.locator(".level").wait_for()
    target("From choosing Land use to objects on a 4 MP image (s)", time.perf_counter() - start)
    user.rest()
    target("  until they are measured too (s)", time.perf_counter() - start)
    present = int(user.page.get_attribute(".scale [aria-valuenow]", "aria-valuenow"))
    seconds = []
    for level in (level for level in (0, 7, 1, 6, 2, 5, 3, 4) if level != present):
        seconds.append(answer_seconds(user, user.slide, ".scale", level / 7))
        user.rest()
    report("From a scale change to the new outlines", seconds, 0.3)

    places, maps, accuracies = iter(np.random.default_rng(0).uniform(50, 2000, (99, 2))), [], []
    for name in ("trees", "grass", "shadow"):
        user.add_class(name)
        for _ in range(8):
            user.click(*next(places))
    user.sees("Estimated accuracy")
    for _ in range(8):
        user.rest().page.wait_for_timeout(200)
        start = time.perf_counter()
        maps.append(answer_seconds(user, user.click, *next(places)))
        user.rest()
        accuracies.append(time.perf_counter() - start)
    report("From a label click to the new map", maps, 1)
    report("  to its estimated accuracy too", accuracies, 1)


def water(user: User, serve) -> None:
    if not (part := scratch("workbench-scan.tif")).exists():
        Image.open(data(*SCAN)).crop((1500, 1500, 3548, 3548)).save(part)
    user.open(serve(part).address).redrawn(lambda: user.tab("Water"))
    clicks, switches = [], []
    for number, place in enumerate(np.random.default_rng(0).uniform(50, 2000, (8, 2))):
        user.press("Erase" if number % 2 else "Fill")
        clicks.append(answer_seconds(user, user.click, *place, layer=WATER_LAYER))
        user.rest()
    user.page.get_by_text("Colours that are water everywhere").click()
    for number in (0, 0, 1, 1):
        colour = user.page.locator(".clusters .choice").nth(number)
        switches.append(answer_seconds(user, colour.click, layer=WATER_LAYER))
        user.rest()
    report("From a water click to the new mask, 4 MP", clicks, 1)
    report("From switching a colour to the new mask", switches, 1)


def main() -> None:
    parts, servers = {"first": first, "panning": panning, "landuse": land_use, "water": water}, []

    def serve(*files: Path) -> Server:
        servers.append(Server(*(file.resolve() for file in files), cwd=tempfile.mkdtemp(dir=folder)))
        return servers[-1]

    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = launch(playwright)
        for name in sys.argv[1:] or parts:
            user = User(browser)
            try:
                parts[name](user, serve)
            finally:
                user.page.screenshot(path=scratch(f"workbench-{name}.png"))
                user.page.close()
                for server in servers:
                    server.kill()


if __name__ == "__main__":
    main()
