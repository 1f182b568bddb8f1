"""Servers on loopback that stand in for outside services, and follow their documented protocols and limits."""

import http.server
import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

CHECK = "0c4c1b2a-1111-4222-8333-123456789abc"
# By a word of its host: a paging service's field for the key, its field for the action, and the action that closes.
PAGERS = {
    "pagerduty": ("dedup_key", "event_action", "resolve"),
    "victorops": ("entity_id", "message_type", "RECOVERY"),
    "opsgenie": ("alias", "", "close"),
    "atlassian": ("alias", "", "close"),
    "squadcast": ("event_id", "status", "resolve"),
    "firehydrant": ("idempotency_key", "status", "CLOSED"),
    "ilert": ("alertKey", "eventType", "RESOLVE"),
    "incident": ("deduplication_key", "status", "resolved"),
    "opsimate": ("id", "status", "resolved"),
    "goalert": ("dedup", "action", "close"),
    "pagertree": ("id", "event_type", "resolve"),
    "signl4": ("X-S4-ExternalID", "X-S4-Status", "resolved"),
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetched.append(self.path)
        self.answer(200)

    def do_POST(self):
        server, url = self.server, urlsplit(self.path)
        (_, service, *steps), query = url.path.split("/"), parse_qs(url.query)
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.paths.add(self.path)
        server.authorization = self.headers["Authorization"]
        if server.failures > 0:
            server.failures -= 1
            return self.answer(500)
        if service == "redirect":
            return self.answer(int(steps[0]), Location="/login")
        if service in ("mistyped", "get-only"):
            return self.answer(404 if service == "mistyped" else 405)
        if service == "discord.com" and not (
            message.get("embeds") or 0 < len(message.get("content", "")) <= 2000
        ):
            return self.answer(400)
        if service == "hooks" and not (
            message.get("text") and message.get("type", "custom_").startswith("custom_")
        ):
            return self.answer(400)
        if service == "ping" and len(steps[0]) == len(CHECK) and steps[0] != CHECK:
            return self.answer(200, b"OK (not found)")
        if service in ("ping", "api"):
            is_up = query.get("status", ["up"]) == ["up"] if steps[0] == "push" else steps[-1] != "fail"
            server.beats.append("up" if is_up else "down")
        if (pager := PAGERS.get(f".{service}".split(".")[-2])) and not self.page(
            message, steps, query, *pager
        ):
            return self.answer(400)
        server.messages.append(message | {"path": self.path})
        time.sleep(server.delay)
        return self.answer(200, b'{"requestId": "1"}')

    def page(self, message, steps, query, key_field, action_field, closing):
        paging, key = self.server.paging, message.get(key_field, len(self.server.messages))
        summary = message.get("payload", {}).get("summary", "")
        if steps[-1:] == ["close"]:
            if query == {"identifierType": ["alias"]} and self.headers["Authorization"] == "GenieKey key":
                paging.pop(steps[-2], None)
        elif message.get(action_field) == closing:
            paging.pop(key, None)
        else:
            paging[key] = summary or json.dumps(message)
        return len(summary) <= 1024 and len(str(key)) <= 255

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class MailHandler(socketserver.StreamRequestHandler):
    """Speaks SMTP, and refuses each recipient whose address begins with `gone`, or for now is `greylisted`."""

    def handle(self):
        recipients = []
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            verb, reply = line[:4].upper(), b"250 ok"
            if verb == b"MAIL":
                recipients = []
            elif verb == b"RCPT" and b"<gone" in line:
                reply = b"550 no such user"
            elif verb == b"RCPT" and any(f"<{name}@".encode() in line for name in self.server.greylisted):
                reply = b"450 4.2.0 greylisted, try again later"
            elif verb == b"RCPT":
                recipients.append(line.decode().partition("<")[2].partition("@")[0])
            elif verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                list(iter(self.rfile.readline, b".\r\n"))
                self.server.received += recipients
            self.wfile.write(reply + b"\r\n")


class RelayHandler(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as target:
            other = {self.request: target, target: self.request}
            while self.server.is_open:
                for end in select.select(other, [], [], 0.2)[0]:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def services(certificate=None):
    """It answers 500 while `failures` is above 0. `paging` holds the paging services' open incidents."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.messages, server.fetched, server.beats, server.paths, server.paging = [], [], [], set(), {}
    server.failures, server.delay = 0, 0
    server.address = f"http://127.0.0.1:{server.server_port}"
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        server.socket = context.wrap_socket(server.socket, server_side=True)
    return running(server)


def mail_server():
    """`received` lists a recipient once for each mail that it got."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), MailHandler)
    server.received, server.greylisted = [], []
    return running(server)


def relay(port):
    """A way to another port of this machine, which drops every connection unless it `is_open`."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), RelayHandler)
    server.target, server.is_open, server.daemon_threads = port, True, True
    return running(server)


def self_signed(folder):
    """Make a certificate for 127.0.0.1 that is its own authority."""
    certificate = folder / "authority.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-out", certificate, "-keyout", certificate.with_suffix(".key")]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    return certificate


def stand_in_for_every_host(server, monkeypatch):
    """Send each request that this process makes to another host to the server, with the host as the path's start."""
    import httpx
    import requests

    def local(url):
        return url if urlsplit(url).hostname == "127.0.0.1" else f"{server.address}/{url.partition('//')[2]}"

    send, stream = requests.Session.request, httpx.stream
    monkeypatch.setattr(
        requests.Session, "request", lambda own, method, url, **more: send(own, method, local(url), **more)
    )
    monkeypatch.setattr(httpx, "stream", lambda method, url, **more: stream(method, local(url), **more))
