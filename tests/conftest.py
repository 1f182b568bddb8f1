import http.server
import json
import shutil
import threading

import pytest
from support import TOKEN

from flrwatch.tasks import notify


@pytest.fixture
def page():
    """A page in headless Chromium that notes its errors, and any request that it makes beyond this machine."""
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 1400})
        page.errors, page.outside = [], []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "file:", "data:")),
            lambda route: (page.outside.append(route.request.url), route.abort()),
        )
        yield page


@pytest.fixture
def hook(monkeypatch):
    """A webhook on loopback, whose URL holds a secret. It answers 500 while `failures` is above 0."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.paths.add(self.path)
            failing = server.failures > 0
            server.failures -= failing
            if not failing:
                server.messages.append(message)
            self.send_response(500 if failing else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setattr(notify, "PAUSES_BETWEEN_TRIES", (0.01, 0.01))
    monkeypatch.setenv("HOOK_TOKEN", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.paths, server.failures = [], set(), 0
        server.url = f"http://127.0.0.1:{server.server_port}/hook?key=${{HOOK_TOKEN}}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
