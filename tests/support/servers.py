"""Servers on loopback: one that misbehaves to order, and real ones."""

import contextlib
import hashlib
import http.server
import os
import re
import shutil
import socket
import subprocess
import threading

import pytest

from .commands import wait_until


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        with contextlib.suppress(ConnectionError):
            self.server.answer(self)

    do_GET = do_HEAD = do_PUT = do_POST = serve

    def reply(self, code, body=b"", headers=None, cut=None):
        """With `cut`, only that many bytes are sent. A header that is None is left out."""
        self.send_response(code)
        headers = {"Content-Length": len(body), **(headers or {})}
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, str(value))
        self.close_connection = cut is not None or headers["Content-Length"] is None
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut])

    def send_file(self, data, ranges=True, part=1.0, headers=None):
        """As a good server would, but for sending only `part` of what is asked."""
        headers = {"ETag": f'"{hashlib.md5(data).hexdigest()}"', **(headers or {})}
        asked = (
            re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")) if ranges else None
        )
        if asked and int(asked[1]) >= len(data):
            return self.reply(416)
        if asked:
            first, last = int(asked[1]), min(int(asked[2] or len(data)), len(data) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            data = data[first : last + 1]
        self.reply(
            206 if asked else 200, data, headers, int(len(data) * part) if part < 1 else None
        )


class Server(http.server.ThreadingHTTPServer):
    """`answer(handler)` makes each reply, and `requests` has (method, path, headers) of each."""

    request_queue_size = 128

    def __init__(self, answer=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.requests = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def gets(self):
        return [request for request in self.requests if request[0] == "GET"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


@contextlib.contextmanager
def daemon(command, ready, **options):
    with subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, **options) as process:
        try:
            wait_until(lambda: process.poll() is not None or ready())
            assert process.poll() is None, f"{command[0]} did not start"
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def nginx(folder, extra=""):
    """Serves and takes files under folder/www. Gives http and https URLs; folder/ca.pem signs."""
    plain, secure = free_port(), free_port()
    (folder / "www").mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext"]
        + ["subjectAltName=IP:127.0.0.1", "-keyout", folder / "key.pem", "-out", folder / "ca.pem"],
        check=True,
        capture_output=True,
    )
    temporary = "".join(
        f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{ worker_connections 512; }}
        http {{ access_log access.log; sendfile on; {temporary}
            server {{
                listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
                ssl_certificate ca.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3;
                root www; dav_methods PUT; create_full_put_path on; client_max_body_size 0;
                {extra}
            }}
        }}""")
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    with daemon(command, lambda: is_listening(secure)):
        yield f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}"
