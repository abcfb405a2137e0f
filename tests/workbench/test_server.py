import http.client
import os
import signal
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    Image.effect_noise((64, 64), 40).convert("RGB").save(folder / "scan.png")
    (folder / "private.txt").write_text("not for the page")
    return serve("scan.png", cwd=folder)


def get(server, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.address).netloc, timeout=60)
    connection.request("GET", path.replace("/TOKEN/", urlsplit(server.address).path), headers=headers)
    return connection.getresponse()


def test_the_first_line_is_a_loopback_address_that_answers(server):
    assert urlsplit(server.address).hostname == "127.0.0.1"
    page = get(server, "/TOKEN/")
    assert page.status == 200
    assert page.getheader("content-security-policy").startswith("default-src 'self' ws://127.0.0.1:")


@pytest.mark.parametrize("path", ["/", "/wrong/", "/tiles/1/0/0/0/0", "/_nicegui_ws/socket.io/", "/%C3%A9/"])
def test_nothing_is_served_without_the_token(server, path):
    assert get(server, path).status == 403


def test_another_host_name_or_origin_is_refused(server):
    assert get(server, "/TOKEN/", Host=f"example.test:{urlsplit(server.address).port}").status == 403
    assert get(server, "/TOKEN/", Origin="http://example.test").status == 403


def test_the_socket_needs_the_token_too(server):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "AAAAAAAAAAAAAAAAAAAAAA=="
    path = "_nicegui_ws/socket.io/?EIO=4&transport=websocket"
    assert get(server, f"/TOKEN/{path}", **upgrade).status == 101
    assert get(server, f"/wrong/{path}", **upgrade).status == 403


@pytest.mark.parametrize("name", ["private.txt", "scan.png", "tiles/../private.txt"])
def test_no_address_names_a_file(server, name):
    assert get(server, f"/TOKEN/{name}").status == 404


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for a browser is a shell script")
def test_the_token_is_not_on_the_browsers_command_line(serve, user, tmp_path, monkeypatch):
    (stand_in := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/pipe')
    stand_in.chmod(0o700)
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setenv("BROWSER", str(stand_in))
    monkeypatch.setenv("HOME", str(tmp_path))
    server = serve("missing.tif", cwd=tmp_path, browser=True)
    given = (tmp_path / "pipe").read_text().strip()
    assert urlsplit(server.address).path.strip("/") not in given
    folder = Path(urlsplit(given).path).parent
    assert folder.stat().st_mode & 0o077 == 0
    user.page.goto(given, wait_until="commit")
    user.sees("missing.tif")
    user.requests.remove(given)
    assert not folder.exists()


def test_a_port_in_use_is_named(cli):
    pytest.importorskip("nicegui")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} cannot be used" in cli("view", "a.tif", "--port", port, status=1).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal")
def test_ctrl_c_ends_it_cleanly(serve, tmp_path):
    server = serve("missing.tif", cwd=tmp_path)
    assert get(server, "/TOKEN/").status == 200
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(30) == 0
    assert list(tmp_path.iterdir()) == []
