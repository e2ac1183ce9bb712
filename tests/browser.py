"""Chromium and Firefox, driven over WebDriver BiDi on the loopback address."""

import base64
import json
import os
import re
import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

from exports import tool
from servers import free_port, until
from websockets.sync.client import connect

CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
KEYS = {"ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}
KEYS |= {"Shift": "\ue008", "Control": "\ue009"}


class Page:
    def __init__(self, socket, *, is_firefox):
        self.socket, self.errors, self.is_firefox = socket, [], is_firefox
        if is_firefox:
            self.call("session.new", capabilities={})
        self.context = self.call("browsingContext.create", type="tab")["context"]
        self.call("session.subscribe", events=["log.entryAdded"], contexts=[self.context])

    def call(self, method, **parameters):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv(120)))["type"] == "event":
            self.errors += [message["params"]["text"]] if message["params"].get("level") == "error" else []
        assert message["type"] == "success", message
        return message["result"]

    def open(self, path, width=1366, height=768):
        self.call("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height})
        self.call("browsingContext.navigate", context=self.context, url=path.as_uri(), wait="complete")
        self.settle()

    def value(self, expression):
        target = {"context": self.context}
        found = self.call(
            "script.evaluate", expression=f"JSON.stringify({expression})", target=target, awaitPromise=False
        )
        assert found["type"] == "success", found
        return json.loads(found["result"].get("value", "null"))

    def text(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(one => one.innerText).join('|')")

    def texts(self, selector):
        """Also of what is hidden, or part of a drawing."""
        return self.value(f"[...document.querySelectorAll({selector!r})].map(one => one.textContent)")

    def settle(self):
        until(lambda: self.value("document.getElementById('viewer').ariaBusy") != "true")

    def point(self, selector, x=0.5, y=0.5):
        box = self.value(f"document.querySelector({selector!r}).getBoundingClientRect()")
        return {"x": round(box["x"] + x * box["width"]), "y": round(box["y"] + y * box["height"])}

    def act(self, *sources):
        self.call("input.performActions", context=self.context, actions=list(sources))
        self.settle()

    def drag(self, *paths, kind="mouse"):
        """Each path is one pointer's points. A path of one point is a click."""
        down, up = ({"type": f"pointer{way}", "button": 0} for way in ("Down", "Up"))
        moves = [[{"type": "pointerMove", **point} for point in path] for path in paths]
        self.act(
            *(
                {
                    "type": "pointer",
                    "id": f"{kind}{n}",
                    "parameters": {"pointerType": kind},
                    "actions": [one[0], down, *one[1:], up],
                }
                for n, one in enumerate(moves)
            )
        )

    def click(self, selector, x=0.5, y=0.5):
        self.drag([self.point(selector, x, y)])

    def hover(self, point):
        self.act({"type": "pointer", "id": "mouse0", "actions": [{"type": "pointerMove", **point}]})

    def wheel(self, point, amount):
        """One notch, which has reached the page when this returns."""
        self.value("addEventListener('wheel', () => { window.wheeled = true }, {once: true}, window.wheeled = false)")
        self.act(
            {"type": "wheel", "id": "wheel", "actions": [{"type": "scroll", **point, "deltaX": 0, "deltaY": amount}]}
        )
        until(lambda: self.value("window.wheeled"))
        self.settle()

    def press(self, *keys):
        actions = [{"type": way, "value": KEYS.get(key, key)} for key in keys for way in ("keyDown", "keyUp")]
        self.act({"type": "key", "id": "keys", "actions": actions})

    @contextmanager
    def holding(self, key):
        self.act({"type": "key", "id": "keys", "actions": [{"type": "keyDown", "value": KEYS[key]}]})
        try:
            yield
        finally:
            self.act({"type": "key", "id": "keys", "actions": [{"type": "keyUp", "value": KEYS[key]}]})

    def is_in_sight(self, selector):
        box = self.value(f"document.querySelector({selector!r}).getBoundingClientRect()")
        return box["height"] > 0 and box["top"] >= 0 and box["bottom"] <= self.value("innerHeight") + 1

    def choose(self, name, value):
        self.value(
            f"Object.assign(document.getElementById({name!r}), {{value: {value!r}}}).dispatchEvent(new Event('input'))"
        )
        self.settle()

    def capture(self, method="captureScreenshot"):
        return base64.b64decode(self.call(f"browsingContext.{method}", context=self.context)["data"])


@contextmanager
def browser(name, folder):
    port, log = free_port(), folder / "log"
    if name == "firefox":
        command = [
            tool("firefox-esr"),
            "--headless",
            "--offline",
            "--profile",
            folder,
            "--remote-debugging-port",
            str(port),
        ]
    else:
        command = [tool("chromedriver"), f"--port={port}"]
    environment = os.environ | {"HOME": str(folder)}
    with (
        log.open("w") as stream,
        subprocess.Popen(command, stdout=stream, stderr=stream, env=environment, start_new_session=True) as process,
    ):
        try:
            until(lambda: re.search("BiDi listening|started successfully", log.read_text()))
            address = f"ws://127.0.0.1:{port}/session" if name == "firefox" else _chromium_session(port, folder)
            with connect(address, max_size=None, proxy=None) as socket:
                yield Page(socket, is_firefox=name == "firefox")
        finally:
            os.killpg(process.pid, 9)


def _chromium_session(port, folder):
    flags = [*CHROMIUM_FLAGS.split(), f"--user-data-dir={folder / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    wanted = {"webSocketUrl": True, "goog:chromeOptions": {"binary": tool("chromium"), "args": flags}}
    request = Request(
        f"http://127.0.0.1:{port}/session", json.dumps({"capabilities": {"alwaysMatch": wanted}}).encode()
    )
    with build_opener(ProxyHandler({})).open(request, timeout=120) as answer:
        return json.load(answer)["value"]["capabilities"]["webSocketUrl"].replace("localhost", "127.0.0.1")
