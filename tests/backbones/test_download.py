"""Published backbones, from a hub on this machine that answers as the real one does."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pytest

from weak_disentangle.backbones import choose, hub
from weak_disentangle.errors import UserError

REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
# The hub reads its settings when it is imported, so the client is a process of its own. Each line
# of its input is a SHA-256 to expect of the weights.
CLIENT = """
import sys
from weak_disentangle.backbones import hub
from weak_disentangle.errors import UserError
for line in sys.stdin:
    hub.PUBLISHED["dinov2-small"].sha256.update({hub.CONFIG: None, hub.WEIGHTS: line.strip()})
    try:
        print(hub.locate("dinov2-small").folder, flush=True)
    except UserError as error:
        print(repr(str(error)), flush=True)
"""


class Hub(BaseHTTPRequestHandler):
    """Small files come directly. The weights come from a content store, or in chunks by Xet."""

    def do_GET(self):
        folder, address = self.server.folder, f"http://127.0.0.1:{self.server.server_port}"
        weights = (folder / hub.WEIGHTS).read_bytes()
        size = len(weights).to_bytes(3, "little")
        xorb = b"\0" + size + b"\0" + size + weights  # One chunk, not compressed.
        at = f"/facebook/dinov2-small/resolve/{REVISION}/"
        self.server.asked.append(self.path)
        if self.path == at + hub.CONFIG:
            config = (folder / hub.CONFIG).read_bytes()
            self.answer(200, config, ETag=f'"{hashlib.sha1(config).hexdigest()}"')
        elif self.path == at + hub.WEIGHTS:
            self.answer(
                302,
                Location=f"http://localhost:{self.server.server_port}/content",
                Link=f'<{address}/api/xet-read-token>; rel="xet-auth"',
                X_Linked_ETag=f'"{hashlib.sha256(weights).hexdigest()}"',
                X_Linked_Size=len(weights),
                X_Xet_Hash=self.server.xet_hash,
            )
        elif self.path == "/api/xet-read-token":
            token = json.dumps({"casUrl": address, "accessToken": "anyone", "exp": 2**33}).encode()
            self.answer(
                200,
                token,
                X_Xet_Cas_Url=address,
                X_Xet_Access_Token="anyone",
                X_Xet_Token_Expiration=2**33,
            )
        elif self.path == f"/v1/reconstructions/{self.server.xet_hash}":
            if int(re.findall(r"\d+", self.headers.get("Range", "0"))[0]) >= len(weights):
                self.answer(416)
                return
            chunks, whole = {"start": 0, "end": 1}, {"start": 0, "end": len(xorb) - 1}
            plan = {
                "offset_into_first_range": 0,
                "terms": [{"hash": "a" * 64, "unpacked_length": len(weights), "range": chunks}],
                "fetch_info": {
                    "a" * 64: [{"range": chunks, "url": f"{address}/xorb", "url_range": whole}]
                },
            }
            self.answer(200, json.dumps(plan).encode())
        elif self.path in ("/xorb", "/content"):
            self.answer(200, xorb if self.path == "/xorb" else weights)
        else:
            self.answer(404)

    do_HEAD = do_GET

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {
            **headers,
            "X_Repo_Commit": REVISION,
            "Content_Length": len(body),
        }.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(backbone):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.asked = Path(backbone), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("xet", [True, False])
def test_a_download_is_announced_checked_against_its_pin_and_made_once(server, tmp_path, xet):
    file = server.folder / hub.WEIGHTS
    server.xet_hash = pytest.importorskip("hf_xet").hash_files([str(file)])[0].hash
    sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
    kept = {k: v for k, v in os.environ.items() if not re.search("^HF_|_PROXY$", k.upper())}
    own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "hf")}
    own |= {"HF_HUB_DISABLE_TELEMETRY": "1"} | ({} if xet else {"HF_HUB_DISABLE_XET": "1"})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", CLIENT], env=kept | own, text=True, **pipes) as p:

        def locate(expected=sha256):
            server.asked.clear()
            print(expected, file=p.stdin, flush=True)
            return p.stdout.readline().strip()

        folder = locate()
        here = Path(folder, hub.WEIGHTS)
        assert here.read_bytes() == file.read_bytes()
        assert ("/xorb" in server.asked, "/content" in server.asked) == (xet, not xet)
        assert locate() == folder and not server.asked
        assert "SHA-256 is not the published one" in locate("0" * 64)  # Whatever the hub says.

        damaged = here.resolve()
        damaged.chmod(0o600)
        damaged.write_bytes(file.read_bytes()[:-1] + b"\0")
        assert re.search(f"{damaged.name} is damaged.*Delete it", locate())
        damaged.unlink()
        assert locate() == folder and here.read_bytes() == file.read_bytes()
        assert p.communicate()[1].count("Downloading dinov2-small (88 MB)") == 2


def test_published_backbones_are_pinned():
    for name, published in hub.PUBLISHED.items():
        pins = [published.revision, *published.sha256.values()]
        assert name == "dinov2-giant" or all(re.fullmatch("[0-9a-f]{40,64}", pin) for pin in pins)


@pytest.mark.parametrize("name", ["dinov2-large", "siglip2"])
def test_offline_the_message_says_what_to_fetch_and_where_to_put_it(tmp_path, monkeypatch, name):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError) as refusal:
        choose(name)
    repository, revision, _, listed = hub.PUBLISHED[name]
    for file in listed:
        assert f"huggingface.co/{repository}/resolve/{revision}/{file}" in str(refusal.value)
    assert "--config.backbone=FOLDER" in str(refusal.value)
