import pytest

from .driving import Server, User, chromium_path, launch


@pytest.fixture(scope="module")
def serve():
    """Start `layermill view`. Servers end with the module."""
    pytest.importorskip("nicegui", reason="the workbench needs the view extra")
    servers = []

    def start(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="browser tests need playwright")
    if chromium_path() is None:
        pytest.skip("no Chromium is on the PATH")
    with playwright.sync_playwright() as driver:
        yield launch(driver)


@pytest.fixture
def user(browser):
    """In every test, the page must raise no error and ask no other host for anything."""
    user = User(browser)
    yield user
    user.page.close()
    assert user.errors == []
    assert [url for url in user.requests if not url.startswith(("http://127.0.0.1:", "data:"))] == []
