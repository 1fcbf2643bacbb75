import hashlib
import http.server
import io
import threading

import numpy as np
import pytest

from weak_disentangle.datasets.benchmarks.download import Remote
from weak_disentangle.datasets.benchmarks.published import Published
from weak_disentangle.datasets.factors import grid_classes
from weak_disentangle.datasets.source import Request
from weak_disentangle.errors import UserError

_file = io.BytesIO()
np.savez(_file, imgs=np.ones((4, 64, 64), "u1"), latents_classes=grid_classes((1, 1, 1, 1, 2, 2)))
CONTENT = _file.getvalue()
CHECKSUM = "sha256:" + hashlib.sha256(CONTENT).hexdigest()
REPLIES = {  # Status, body and declared length.
    "sound": (200, CONTENT, len(CONTENT)),
    "forbidden": (403, b"no", 2),
    "page": (200, b"<!DOCTYPE html>Sign in", None),
    "cut": (200, CONTENT[:999], len(CONTENT)),
    "short": (200, CONTENT[:999], None),
    "altered": (200, CONTENT[:999] + b"\x07" + CONTENT[1000:], len(CONTENT)),
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if "drop" in self.path:
            return
        status, body, length = REPLIES[self.path.split("/")[1]]
        self.send_response(status)
        if length:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def published(server, reply, checksum):
    url = f"http://127.0.0.1:{server.server_port}/{reply}/sprites.npz"
    return Published("dsprites", (Remote(url, checksum),))


@pytest.mark.parametrize("checksum", [CHECKSUM, None])
def test_a_benchmark_is_downloaded_once(server, tmp_path, capsys, checksum):
    before = server.requests
    for _ in range(2):
        dataset = published(server, "sound", checksum).load(Request(8, tmp_path))
    assert dataset.sizes == (1, 1, 1, 2, 2) and server.requests == before + 1
    assert (tmp_path / "sprites.npz").read_bytes() == CONTENT
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("reply", "checksum", "reason"),
    [
        ("drop", CHECKSUM, "cannot be reached"),
        ("forbidden", CHECKSUM, "403 Forbidden"),
        ("page", CHECKSUM, "web page"),
        ("page", None, "web page"),
        ("cut", CHECKSUM, "transfer was cut"),
        ("short", None, "cut short"),
        ("altered", CHECKSUM, "checksum is wrong"),
        ("altered", None, "damaged"),
    ],
)
def test_a_failed_download_keeps_nothing_and_says_what_to_do(
    server, tmp_path, reply, checksum, reason
):
    files = published(server, reply, checksum)
    with pytest.raises(UserError, match=reason) as error:
        files.load(Request(8, tmp_path))
    assert f"sprites.npz from {files.remotes[0].url}" in str(error.value)
    assert f"put it in {tmp_path}" in str(error.value)
    assert {path.name for path in tmp_path.iterdir()} <= {".download.lock"}
