"""A real `layermill view` process, and a user at its page in Chromium. The benchmark uses them too."""

import io
import shlex
import shutil
import subprocess
import sys

import numpy as np
from PIL import Image

WINDOW = {"width": 1400, "height": 860}
PATIENCE_MS = 120_000  # a first run compiles

_AT_REST = """() => document.querySelector('.canvas')?.dataset.drawn
    && !document.querySelector('.progress:not(.hidden)')
    && document.querySelector('.saved')?.textContent !== 'Saving…'"""


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def launch(playwright):
    quiet = ["--disable-background-networking", "--disable-gpu"]
    return playwright.chromium.launch(executable_path=chromium_path(), args=quiet)


class Server:
    def __init__(self, *arguments, cwd, program=("-m", "layermill"), browser=False):
        command = [sys.executable, *program, "view", *["--no-browser"] * (not browser), *map(str, arguments)]
        self.process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().strip()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class User:
    """Positions are in the image's pixels."""

    def __init__(self, browser, **options):
        self.page = browser.new_page(viewport=WINDOW, **options)
        self.page.set_default_timeout(PATIENCE_MS)
        self.requests, self.errors = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))

    def open(self, address):
        self.page.goto(address, wait_until="commit")
        return self.rest()

    def rest(self):
        """Wait until the work is done and the map is drawn."""
        self.page.wait_for_function(_AT_REST)
        return self

    @property
    def drawn(self):
        return self.page.get_attribute(".canvas", "data-drawn")

    def redrawn(self, action):
        """Do something, and wait for the map to change and all work to end."""
        before = self.drawn
        action()
        self.page.wait_for_function(
            "(before) => !['', before].includes(document.querySelector('.canvas').dataset.drawn)", arg=before
        )
        return self.rest()

    def on_screen(self, x, y):
        zoom, centre_x, centre_y = map(float, self.page.evaluate("location.hash.slice(1)").split("/"))
        box = self.page.locator(".canvas").bounding_box()
        return (
            box["x"] + box["width"] / 2 + (x - centre_x) * 2**zoom,
            box["y"] + box["height"] / 2 + (y - centre_y) * 2**zoom,
        )

    def click(self, x, y):
        self.page.mouse.click(*self.on_screen(x, y))

    def drag(self, start, end, steps=3):
        """Between two points of the screen."""
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=steps)
        self.page.mouse.up()

    def box(self, left, top, right, bottom):
        self.page.keyboard.down("Shift")
        self.drag(self.on_screen(left, top), self.on_screen(right, bottom))
        self.page.keyboard.up("Shift")

    def colour(self, x, y):
        """What the screen shows there."""
        left, top = self.on_screen(x, y)
        shot = self.page.screenshot(clip={"x": left - 1, "y": top - 1, "width": 3, "height": 3})
        return np.median(np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")), axis=(0, 1))

    def sees(self, text, within="body"):
        self.page.locator(within).filter(has_text=text).first.wait_for()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def pick(self, *names, job):
        """On the first page."""
        for name in names:
            self.page.get_by_role("checkbox", name=name, exact=True).click()
        self.page.get_by_role("radio", name=job).click()
        self.press("Open")

    def slide(self, slider, share):
        box = self.page.locator(slider).bounding_box()
        self.page.mouse.click(box["x"] + 1 + share * (box["width"] - 2), box["y"] + box["height"] / 2)

    def add_class(self, name):
        self.page.get_by_placeholder("New class").fill(name)
        self.press("Add")
        self.sees(name, ".classes .chosen")

    def choose_class(self, name):
        self.page.locator(".classes .choice").filter(has_text=name).click()
        self.sees(name, ".classes .chosen")

    def command(self, number=0):
        """The arguments of a command that the page shows."""
        return shlex.split(self.page.locator(".command").nth(number).inner_text())[1:]
