"""Headless Chromium, driven over its DevTools pipe. It can resolve no host but 127.0.0.1."""

import base64
import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.zoos import wait_for

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    *("--remote-debugging-pipe", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
]
_ON_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'  # Chromium wants descriptors 3 and 4
_KEY_CODES = {"Enter": 13, "Tab": 9}
_PATIENCE_SECONDS = 120


@contextmanager
def chromium(profile):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        stop = pytest.fail if os.environ.get("ZOOPORT_TEST_ALL_SERVERS") == "1" else pytest.skip
        stop("chromium is not on PATH")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [
        "sh",
        "-c",
        _ON_PIPES,
        "sh",
        program,
        *_FLAGS,
        *as_root,
        f"--user-data-dir={profile}",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


class Browser:
    """One tab at a time. `requests` and `problems` are those of the last `open`."""

    def __init__(self, process):
        self._process, self._unread, self._calls = process, b"", 0
        self._tab, self._session, self._events = None, {}, []

    def _new_tab(self):
        """A page goes on working after its test, and must not be heard in the next one."""
        self._session = {}
        previous, self._tab = self._tab, self.call("Target.createTarget", url="about:blank")
        if previous:
            self.call("Target.closeTarget", **previous)
        self._session = self.call("Target.attachToTarget", **self._tab, flatten=True)
        self.call("Page.bringToFront")
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != self._calls:
            self._events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _receive(self):
        pipe = self._process.stdout.fileno()
        while b"\0" not in self._unread:
            assert select.select([pipe], [], [], _PATIENCE_SECONDS)[0], "Chromium does not answer"
            data = os.read(pipe, 1 << 20)
            assert data, "Chromium has ended"
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def _seen(self, method):
        self.js("0")  # collects the events that are on their way
        wanted = {"method": method, **self._session}
        return [event["params"] for event in self._events if wanted.items() <= event.items()]

    def open(self, url, width=1280, height=900, scheme="light"):
        self._new_tab()
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self._events.clear()
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        loaded = {"name": "load", "loaderId": self.call("Page.navigate", url=url)["loaderId"]}
        while not any(loaded.items() <= event.get("params", {}).items() for event in self._events):
            self._events.append(self._receive())

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    @property
    def problems(self):
        """Exceptions, errors on the console, and what the security policy refused."""
        logged = [event["entry"] for event in self._seen("Log.entryAdded")]
        printed = self._seen("Runtime.consoleAPICalled")
        return [
            *self._seen("Runtime.exceptionThrown"),
            *(entry["text"] for entry in logged if entry["level"] == "error"),
            *(event["args"][0].get("description") for event in printed if event["type"] == "error"),
        ]

    def js(self, code):
        answer = self.call(
            "Runtime.evaluate", expression=code, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer["result"]
        return answer["result"].get("value")

    def texts(self, selector):
        return self.js(f"{_all(selector)}.map((element) => element.textContent)")

    def wait_for_text(self, selector, text):
        wait_for(lambda: any(text in found for found in self.texts(selector)), _PATIENCE_SECONDS)

    def click(self, selector, text=""):
        """With the mouse, on the first match that has this text."""
        x, y = self.js(f"""{{
            const found = {_all(selector)}.find((e) => e.textContent.includes({json.dumps(text)}));
            found.scrollIntoView({{block: "center", inline: "center", behavior: "instant"}});
            const box = found.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2]
        }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def fill(self, selector, value):
        """Type into a field, or choose from a list."""
        self.js(f"""{{
            const field = {_all(selector)}[0];
            field.value = {json.dumps(value)};
            for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind));
        }}""")

    def press(self, key):
        code = {"key": key, "windowsVirtualKeyCode": _KEY_CODES[key]}
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **code)
        self.call("Input.dispatchKeyEvent", type="keyUp", **code)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


def _all(selector):
    return f"[...document.querySelectorAll({json.dumps(selector)})]"


@pytest.fixture(scope="module", name="browser")
def browser_fixture(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser
