import dataclasses
import hashlib
import http.server
import threading

import pytest

from fedsim.data.datasets.catalog import DATASETS, PublishedFile


class Mirror(http.server.ThreadingHTTPServer):
    """A server on loopback, which serves `files` by their paths and lists what it was asked."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []
        self.status = 200
        self.hangs_up = False  # After half of a file.
        self.before_answering = lambda: None


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        mirror.requests.append(self.path)
        mirror.before_answering()
        content = mirror.files.get(self.path, b"")
        self.send_response(mirror.status if self.path in mirror.files else 404)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if mirror.hangs_up else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(cache, monkeypatch):
    """The server that downloads go to, with an empty cache for them."""
    with Mirror() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        monkeypatch.setenv("FEDSIM_MIRROR", server.address)
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def publish(mirror, monkeypatch):
    """Serves {file name: bytes} as a data set's files, and gives the table their checksums."""

    def publish(name, contents):
        files = []
        for file in DATASETS[name].files:
            content = contents[file.name]
            mirror.files[f"/{name}/{file.name}"] = content
            files.append(PublishedFile(file.name, f"sha256:{hashlib.sha256(content).hexdigest()}"))
        monkeypatch.setitem(DATASETS, name, dataclasses.replace(DATASETS[name], files=tuple(files)))

    return publish


@pytest.fixture
def real_mirror(mirror, shared):
    """The mirror, with the sets whose real bytes are at hand. The table is left as it is."""
    folders = {
        "mnist": "mnist",
        "heart_disease": "tables/heart_disease",
        "parkinsons": "tables/parkinsons",
    }
    for name, folder in folders.items():
        for file in DATASETS[name].files:
            path = shared / "data" / folder / file.name
            mirror.files[f"/{name}/{file.name}"] = path.read_bytes()
    return mirror
