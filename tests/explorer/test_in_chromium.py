import json
import os
import socket
import subprocess
import sys
import threading
from urllib.parse import quote

import pytest
import uvicorn
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from service.app import create_app
from service.settings import Settings

pytestmark = pytest.mark.slow

TOKEN = "a-token-for-this-test"
MARKUP = """<img src=x onerror="alert(1)"> it's 50% a/b?c#d"""


def open_op(page, server, name):
    page.goto(f"{server.url}/docs#/ops/{name}")
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")


def run(page, request):
    editor = page.get_by_label("Request body")
    editor.fill(request if isinstance(request, str) else json.dumps(request))
    editor.press("Control+Enter")
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")


def cells(page, group):
    return page.get_by_label(group, exact=True).locator(".heat td")


def copied(page, language):
    page.get_by_role("button", name=language).click()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def output_of(*command, **variables):
    environment = {**os.environ, "no_proxy": "*", **variables}
    return subprocess.check_output(command, env=environment, text=True, timeout=60)


def test_search_and_run_with_the_keyboard(page, server):
    page.goto(f"{server.url}/docs")
    first = page.locator("#entries b").first
    expect(first).to_be_visible()
    for query, name in [("MaxPooling2D", "maxpool2d"), ("learned slopes", "prelu")]:
        page.get_by_label("Search").fill(query)
        expect(first).to_have_text(name)
    page.locator("main").press("/")
    page.keyboard.type("relu6")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(cells(page, "Outputs")).to_have_text(["0", "3", "6"])
    expect(cells(page, "Gradients")).to_have_text(["0", "1", "0"])
    expect(page.get_by_role("img", name="relu6(x) and derivative")).to_be_visible()
    expect(page.get_by_label("Arguments")).to_contain_text("tArgs[0]")

    run(page, {"inputs": {"x": [-1, 3]}, "args": {"cutoff": -2}, "output_grads": [[5, 7]]})
    expect(cells(page, "Outputs")).to_have_text(["-1", "3"])
    expect(cells(page, "Gradients")).to_have_text(["5", "7"])


def test_unusual_tensors_are_drawn(page, server):
    open_op(page, server, "identity")
    run(page, {"inputs": [["NaN", "Infinity", "-Infinity", 1e-9]]})
    expect(cells(page, "Outputs")).to_have_text(["NaN", "∞", "-∞", "1.0e-9"])
    run(page, {"inputs": [2.5]})
    expect(page.get_by_label("Outputs")).to_contain_text("scalar2.5")
    run(page, {"inputs": [{"dtype": "float64", "shape": [0, 3], "data": []}]})
    expect(page.get_by_label("Outputs")).to_contain_text("[0, 3]No elements.")
    run(page, {"inputs": [{"dtype": "double", "shape": [2, 3], "order": "f", "data": [*range(6)]}]})
    expect(cells(page, "Inputs")).to_have_text(list("024135"))
    run(page, {"inputs": [{"dtype": "int64", "data": [2**63 - 1]}]})
    expect(cells(page, "Outputs")).to_have_attribute("title", str(2**63 - 1))
    run(page, {"inputs": [{"dtype": "double", "shape": [2, 4, 20, 3], "data": [*range(480)]}]})
    outputs = page.get_by_label("Outputs")
    outputs.get_by_role("button", name="2 more slices").click()
    expect(outputs.locator("canvas")).to_have_count(8)
    expect(outputs).to_contain_text("[1, 3, :, :]")
    expect(page.get_by_role("alert")).to_have_count(0)

    open_op(page, server, "boolean_not")
    run(page, {"inputs": [[True, False]]})
    expect(cells(page, "Outputs")).to_have_text(["false", "true"])
    expect(page.locator(".plot, .problem")).to_have_count(0)


def test_refusals_are_shown_as_the_server_words_them(page, server, live_http):
    open_op(page, server, "relu6")
    request = {"inputs": [[1]], "args": {"<b>x</b>": 1}}
    run(page, request)
    detail = live_http.post("/ops/relu6", json=request).json()["detail"]
    expect(page.get_by_role("alert")).to_have_text(detail)
    run(page, '{"inputs": [')
    expect(page.get_by_role("alert")).to_contain_text("The request is not JSON")
    page.goto(f"{server.url}/docs#/ops/relu7")
    expect(page.get_by_role("alert")).to_contain_text("relu6")


def test_a_linked_request_waits_for_the_user(page, server, live_http):
    open_op(page, server, "relu6")
    run(page, {"inputs": [[4]], "store": {"output": "from a link"}})
    assert live_http.delete("/tensors/from a link").status_code == 204
    page.reload()
    expect(page.locator("#result")).to_contain_text("came with the link")
    assert live_http.get("/tensors/from a link").status_code == 404
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_label("Outputs")).to_contain_text("Stored on the server as from a link")
    assert live_http.delete("/tensors/from a link").status_code == 204


def test_copied_code_makes_the_same_call(page, server, live_http):
    name = 'it\'s "$HOME" `x` \\n'
    path = f"/tensors/{quote(name)}"
    live_http.put(path, json={"dtype": "int64", "data": [1]}).raise_for_status()
    open_op(page, server, "add")
    big = {"dtype": "int64", "shape": [1, 1], "data": [2**62 + 1]}
    run(page, {"inputs": [big, {"ref": name}], "iArgs": []})
    assert str(2**62 + 2) in output_of("sh", "-c", copied(page, "curl"))
    assert str(2**62 + 2) in output_of(sys.executable, "-c", copied(page, "Python"))
    run(page, {"inputs": [["-Infinity", 1], 2], "store": {"output": name}})
    output_of(sys.executable, "-c", copied(page, "Python"))
    assert live_http.get(path).json()["data"] == ["-Infinity", 3]
    live_http.delete(path)


def test_a_large_graph_is_drawn_with_its_names_as_text(page, server, live_http):
    names = [MARKUP, *(f"t{i}" for i in range(1, 501))]
    nodes = [
        {"op": "add", "inputs": [names[i], names[max(0, i - 3)] if i % 2 else "w"], "outputs": [to]}
        for i, to in enumerate(names[1:])
    ]
    graph = {
        "inputs": {MARKUP: {"dtype": "float32", "shape": [None, 2]}},
        "constants": {"w": {"dtype": "float32", "data": [1, 2]}},
        "nodes": nodes[::-1],
        "outputs": ["t500"],
    }
    path = f"/graphs/{quote(MARKUP, safe='')}"
    live_http.put(path, json=graph).raise_for_status()
    page.goto(f"{server.url}/docs#/graphs")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    live_http.delete(path)
    expect(page.locator("main img, aside img")).to_have_count(0)
    places = page.locator(".box").evaluate_all("all => all.map(b => b.getAttribute('transform'))")
    assert len(set(places)) == 502

    page.get_by_label("Find an op or tensor").fill("t377")
    page.keyboard.press("Enter")
    expect(page.locator(".selected")).to_be_in_viewport()
    page.get_by_role("button", name="t376").click()
    expect(page.locator(".selected .minor")).to_have_text("t376")


def test_a_narrow_dark_screen(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{server.url}/docs")
    page.get_by_label("Search").fill("relu6")
    page.locator("#entries a").first.click()
    expect(cells(page, "Outputs")).to_have_count(3)
    expect(page.locator("#entries")).to_be_hidden()
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
    assert page.locator("main").evaluate("main => main.scrollWidth") <= 360


@pytest.fixture
def guarded_url(tmp_path):
    """A server with a token, under a path prefix."""
    mounted = Mount("/team/ml", create_app(Settings(data_dir=tmp_path, token=TOKEN)))
    server = uvicorn.Server(uvicorn.Config(Starlette(routes=[mounted]), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/team/ml"
        server.should_exit = True
        thread.join()


def test_a_token_and_a_path_prefix(page, guarded_url):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{guarded_url}/docs/#/ops/relu6")
    page.get_by_label("Token").fill("wröng ✓")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not this server's")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(cells(page, "Outputs")).to_have_text(["0", "3", "6"])
    command = copied(page, "curl")
    assert TOKEN not in command
    assert "[0.0,3.0,6.0]" in output_of("sh", "-c", command, NDOPS_TOKEN=TOKEN)

    page.get_by_role("link", name="OpenAPI").click()
    page.locator('.opblock-tag[data-tag="default"]').click()
    page.locator('.opblock-summary-path[data-path="/graphs"]').click()
    page.get_by_text("Try it out").click()
    page.locator("button.execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"graphs": []')
    assert all(url.startswith((guarded_url, "data:")) for url in requested)
