"""`zooport view`: its server, and Netron's page in Chromium."""

import http.client
import importlib
import json
import re
import signal
import socket
import sys
from contextlib import ExitStack, closing
from threading import Thread

import numpy as np
import onnx
import pytest

from tests.support import safetensors_models, sima_models
from tests.support.onnx_models import parse
from tests.support.zoos import cli, finish, opened, save_convnet, start, wait_for
from zooport.viewer import drawing, open_server

pytest.importorskip("netron")
pytestmark = pytest.mark.usefixtures("in_process")
TITLES = ".node-item-type text"
EXPAND_ALL = "for (const e of document.querySelectorAll('.sidebar-item-value-expander')) e.click()"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def serve(source, store):
    """Converts the source's one model, and serves it."""
    with ExitStack() as cleanup:

        def serve(*flags):
            cli("convert", source, store, "--verify", "off", *flags)
            (version,) = opened(store).current().values()
            server = cleanup.enter_context(open_server(opened(store), version))
            Thread(target=server.serve_forever, args=[0.01]).start()
            cleanup.callback(server.shutdown)
            return server

        yield serve


@pytest.fixture
def view(browser, serve):
    """Opens the model, and afterwards expects a clean console and no word to another host."""
    urls = []

    def view(operator, *flags):
        urls.append(serve(*flags).url)
        browser.open(urls[0])
        browser.wait_for_text(f"body.default {TITLES}", operator)
        return browser

    yield view
    assert browser.problems == []
    assert [url for url in browser.requests if not url.startswith((urls[0], "data:"))] == []
    assert browser.js("document.cookie") == ""


def get(port, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def tensor_requests(page):
    return [url for url in page.requests if "/tensors/" in url]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "operator"),
    [
        ("openvino", "MaxPool"),
        ("sima", "tuple_concat"),
        ("tflite", "FULLY_CONNECTED"),
        ("tinyengine", "masked_conv2d"),
        ("tosa", "CONV2D"),
    ],
)
def test_each_format_is_drawn_without_its_weights(view, source, format, operator):
    importlib.import_module(f"tests.support.{format}_models").write_sample(source)
    page = view(operator)
    assert page.texts(".edge-path") and not tensor_requests(page)
    page.click(TITLES, operator)
    page.wait_for_text("#sidebar", "Outputs")
    assert "ERROR" not in page.texts("#sidebar")[0]


@pytest.mark.slow
def test_a_composite_opens(view, source):
    save_convnet(source / "a.onnx")
    page = view("conv_add_activation", "--passes", "kernels")
    assert "Conv + Relu" in page.texts(TITLES) and "Relu" not in page.texts(TITLES)
    page.js("[...document.querySelectorAll('text')].find((e) => e.textContent == '+').id = 'plus'")
    page.click("#plus")
    page.wait_for_text(f".node-block {TITLES}", "Relu")
    assert "8×8×3×3" in page.texts(".node-block .node-argument")[0]  # noqa: RUF001


@pytest.mark.slow
def test_a_weight_is_read_on_demand(view, source, store):
    save_convnet(source / "a.onnx")
    page = view("Conv")
    assert not tensor_requests(page)
    page.click(".graph-node .node-argument", "8×8×3×3")  # noqa: RUF001
    page.wait_for_text("#sidebar", "Metrics")
    page.js(EXPAND_ALL)
    page.wait_for_text("#sidebar pre", "[")
    assert len(tensor_requests(page)) == 1
    net = opened(store).load(opened(store).resolve("a.onnx")).net
    first = net.graph.nodes[0].inputs[1].const.numpy().flat[0]
    assert np.float32(re.search(r"-?\d\.\d+", page.texts("#sidebar pre")[0])[0]) == first


@pytest.mark.slow
def test_layer_statistics_and_quantisation(view, source):
    relu = sima_models.relu("y", "x")
    relu["layer_stats"] = {"metric": "mse", "error_value": 0.0123456}
    relu["ir"]["quant"] = {"op": "relu", "quantization": {"scale": 12.5, "zero_point": -3}}
    sima_models.write(source / "a.sima", sima_models.net(sima_models.placeholder("x"), relu))
    page = view("relu")
    assert "mse 0\u20240123" in page.texts(TITLES)
    page.click(TITLES, "relu")
    page.wait_for_text("#sidebar", "Metrics0.0123456")
    page.js(EXPAND_ALL)
    page.wait_for_text("#sidebar", "scale = 12.5\nzero_point = -3")


@pytest.mark.slow
def test_names_stay_text(view, source):
    text = '"><img src=x onerror=ran=1>'
    model = parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    graph, node = model.graph, model.graph.node[0]
    graph.name = node.name = node.input[0] = graph.input[0].name = text
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = text
    node.attribute.append(onnx.helper.make_attribute(text, text))
    onnx.save(model, source / f"{text}.onnx")
    page = view("Neg", "--passes", "none")
    page.click(TITLES, "Neg")
    page.wait_for_text("#sidebar", text)
    page.js(EXPAND_ALL)
    assert page.js("[window.ran, document.images.length]") == [None, 0]
    assert text in page.js("document.title")


@pytest.mark.slow
def test_a_page_left_open_is_not_blamed_on_the_next(view, source, browser, tmp_path):
    (tmp_path / "noisy.html").write_text("<script>setInterval(() => console.error(1), 1)</script>")
    browser.open((tmp_path / "noisy.html").as_uri())
    wait_for(lambda: browser.problems)
    save_convnet(source / "a.onnx")
    assert view("Conv").problems == []


def test_branches_show_what_they_capture_and_constants_join_their_readers(serve, source):
    graph = """g (bool c, int64 x) => (int64 y) {
        most = Constant <value = int64 {9223372036854775807}> ()
        y = If(c) <
            then_branch = yes () => (int64 a) { a = Min(x, most) },
            else_branch = no () => (int64 b) { b = Neg(x) }
        >
    }"""
    onnx.save(parse(graph), source / "a.onnx")
    data = json.loads(get(serve("--passes", "none").server_port, "/net.netron")[1])
    (node,) = data["graphs"][0]["nodes"]
    captured = {data["values"][place]["name"]: place for place in node["captures"]}
    assert captured.keys() == {"x", "most"}
    assert data["values"][captured["most"]]["tensor"]["elements"] == [str(2**63 - 1)]
    branches = {field["name"]: field["graph"] for field in node["attributes"]}
    assert branches["then_branch"]["inputs"] == [captured["x"]]
    assert branches["else_branch"]["nodes"][0]["op"] == "Neg"


def test_drawing_needs_no_array(source, store):
    save_convnet(source / "a.onnx")
    cli("convert", source, store, "--verify", "off")
    (store / "weights.zarr").rename(store / "elsewhere")
    with open_server(opened(store), opened(store).resolve("a.onnx")) as server:
        assert b"Conv" in server.content("net.netron")


def test_what_the_server_refuses(serve, source, monkeypatch):
    save_convnet(source / "a.onnx")
    server = serve()
    port = server.server_port
    assert server.server_address[0] == "127.0.0.1"
    assert get(port, "/view.js")[0] == get(port, "/tensors/0")[0] == 200
    assert get(port, "/", Host=f"localhost:{port}")[0] == 200
    assert get(port, "/net.netron", Host=f"elsewhere.invalid:{port}")[0] == 403
    for path in ("/server.py", "/../netron/view.js", "/tensors/99", "/tensors/-1", "/none.js"):
        assert get(port, path)[0] == 404
    monkeypatch.setattr(drawing, "MAX_SHOWN_ELEMENTS", 100)
    status, message = get(port, "/tensors/0")
    assert status == 422 and "576 elements" in message


def test_what_the_command_refuses(source, store, monkeypatch):
    save_convnet(source / "a.onnx")
    safetensors_models.write_sample(source)
    cli("convert", source, store, "--verify", "off")
    assert "no nodes" in cli("view", store, "weights.safetensors", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in cli("view", store, "a.onnx", "--port", port, status=2).stderr
    monkeypatch.setitem(sys.modules, "netron", None)
    assert "pip install '.[view]'" in cli("view", store, "a.onnx", status=1).stderr


def test_the_command_serves_until_it_is_stopped(source, store):
    save_convnet(source / "a.onnx")
    cli("convert", source, store, "--verify", "off")
    process = start("view", store, "a.onnx", "--no-browser")
    try:
        port = re.search(r"a.onnx@1 is at http://127.0.0.1:(\d+)/", process.stdout.readline())[1]
        assert 'content="a.onnx@1"' in get(int(port), "/")[1]
    finally:
        process.send_signal(signal.SIGTERM)
        finish(process)
