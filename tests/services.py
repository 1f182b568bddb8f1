"""A server on loopback that stands in for outside services, and enforces their documented limits."""

import http.server
import json
import threading
import time
from contextlib import contextmanager


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetched.append(self.path)
        self.answer(200)

    def do_POST(self):
        server, service = self.server, self.path.split("/")[1]
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.paths.add(self.path)
        server.authorization = self.headers["Authorization"]
        if server.failures > 0:
            server.failures -= 1
            return self.answer(500)
        if service == "redirect":
            return self.answer(int(self.path.split("/")[2]), Location="/login")
        if service in ("mistyped", "get-only"):
            return self.answer(404 if service == "mistyped" else 405)
        if service == "discord" and len(message["content"]) > 2000:
            return self.answer(400)
        if service == "pagerduty":
            key = message.get("dedup_key", len(server.messages))
            if message["event_action"] == "resolve":
                server.paging.pop(key, None)
            elif len(message["payload"]["summary"]) > 1024 or len(str(key)) > 255:
                return self.answer(400)
            else:
                server.paging[key] = message["payload"]["summary"]
        server.messages.append(message | {"path": self.path})
        time.sleep(server.delay)
        return self.answer(200)

    def answer(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def services():
    """It answers 500 while `failures` is above 0. `paging` holds PagerDuty's open incidents."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.fetched, server.paths, server.paging = [], [], set(), {}
        server.failures, server.delay = 0, 0
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
