"""Headless Chromium, driven by the DevTools protocol over a pipe, so it needs no driver and opens no port."""

import base64
import json
import shutil
import socket
import subprocess
from collections import deque
from itertools import count

_PATIENCE = 120
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # it refuses to start as root otherwise, and opens only our own files
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",  # a page that tries to load something is seen, and reaches nothing
)


class Chromium:
    def __init__(self, profile):
        program = shutil.which("chromium")
        assert program, "There is no `chromium` on PATH. On Debian: apt-get install chromium"
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_PATIENCE)
        # Chromium reads the protocol from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", program, *_FLAGS]
        with theirs:
            self._process = subprocess.Popen([*command, f"--user-data-dir={profile}"], stdin=theirs)
        self._ids, self._messages, self._partial = count(1), deque(), b""
        self.events = []

    def close(self):
        self._socket.close()  # Chromium ends with its pipe
        self._process.wait(_PATIENCE)

    def call(self, method, session=None, **params):
        request = {"id": next(self._ids), "method": method, "params": params}
        self._socket.sendall(
            json.dumps(request | ({"sessionId": session} if session else {})).encode() + b"\0"
        )
        while (message := self.receive()).get("id") != request["id"]:
            pass
        assert "result" in message, message
        return message["result"]

    def receive(self):
        while not self._messages:
            received = self._socket.recv(1 << 20)
            assert received, "Chromium has ended"
            *whole, self._partial = (self._partial + received).split(b"\0")
            self._messages.extend(map(json.loads, whole))
        message = self._messages.popleft()
        if "method" in message:
            self.events.append(message)
        return message


class Tab:
    """One loaded file. Without `policy`, its content security policy is ignored."""

    def __init__(self, chromium, path, *, width=1100, height=800, scripts=True, policy=True):
        self._chromium = chromium
        target = chromium.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = chromium.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        self.call("Page.setBypassCSP", enabled=not policy)
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        loader = self.call("Page.navigate", url=path.as_uri())["loaderId"]
        while (loader, "load") not in (
            (it["loaderId"], it["name"]) for it in self._events("Page.lifecycleEvent")
        ):
            chromium.receive()

    def call(self, method, **params):
        return self._chromium.call(method, self._session, **params)

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="it.innerText"):
        """The value of `expression` for each visible element, which is `it`."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.filter(it => it.checkVisibility()).map(it => {expression})")

    def click(self, selector):
        self.each(selector, "it.scrollIntoView({block: 'center'})")
        [box] = self.each(selector, "it.getBoundingClientRect().toJSON()")
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for event in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=event, button="left", clickCount=1, **middle)

    def type(self, selector, text):
        """Presses a key for each character."""
        self.each(selector, "it.focus()")
        for character in text:
            self.call("Input.dispatchKeyEvent", type="char", text=character)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._events("Network.requestWillBeSent")]

    @property
    def errors(self):
        """Exceptions, and what the browser has refused."""
        return self._events("Runtime.exceptionThrown") + self._events("Log.entryAdded")

    def _events(self, method):
        mine = (each for each in self._chromium.events if each.get("sessionId") == self._session)
        return [each["params"] for each in mine if each["method"] == method]
