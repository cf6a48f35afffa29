"""`corpus fetch-github` against a server on loopback that answers as GitHub's REST API does."""

import email.utils
import errno
import http.server
import io
import json
import logging
import shutil
import tarfile
import threading
import time
import urllib.parse

import pytest

from fedsim.cli.main import main

TOKEN = "not-a-real-token"
DATE = "2021-02-03T04:05:06Z"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub, address = self.server, urllib.parse.urlparse(self.path)
        hub.requests.append((self.path, self.headers["Authorization"]))
        faults = next((f for part, f in hub.faults.items() if part in self.path and f), None)
        status, headers, body = faults.pop(0) if faults else self.answer(hub, address)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def answer(self, hub, address):
        match address.path.strip("/").split("/"):
            case ["search", "repositories"]:
                page = int(urllib.parse.parse_qs(address.query).get("page", [1])[0])
                link = f'<{hub.url}/search/repositories?page={page + 1}>; rel="next"'
                items = list(hub.repositories.values())
                body = {"total_count": len(items), "items": items[2 * page - 2 : 2 * page]}
                return 200, {"Link": link} if 2 * page < len(items) else {}, body
            case ["repos", _, name, "branches", "main"]:
                details = {"committer": {"date": DATE}}
                return (
                    200,
                    {},
                    {"commit": {"sha": hub.repositories[name]["sha"], "commit": details}},
                )
            case ["repos", _, name, "tarball", _]:
                return 302, {"Location": f"{hub.url}/download/{name}"}, b""
            case ["download", name]:
                return 200, {}, tarball(hub.repositories[name]["files"])

    def log_message(self, *arguments):
        pass


class Hub(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.faults, self.requests, self.waits = {}, {}, [], []

    def push(self, name, files, stars=1):
        self.repositories[name] = {
            **{"full_name": f"team/{name}", "url": f"{self.url}/repos/team/{name}"},
            **{"html_url": f"{self.url}/team/{name}", "default_branch": "main"},
            **{"stargazers_count": stars, "forks_count": 2, "files": files},
            **{
                "sha": f"{len(self.requests):040}",
                "pushed_at": f"{2000 + len(self.requests)}{DATE[4:]}",
            },
        }

    def downloads(self):
        return [path.split("/")[-1] for path, _ in self.requests if path.startswith("/download")]


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"team-name-0000000/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.fixture
def hub(monkeypatch, kernel):
    with Hub() as hub:
        for stars, name in enumerate("cba"):
            hub.push(name, {"src/k.cl": kernel(), "t.h": "", "logo.png": ""}, stars)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", hub.waits.append)
        thread = threading.Thread(target=hub.serve_forever, args=[0.01])
        thread.start()
        yield hub
        hub.shutdown()
        thread.join()


@pytest.fixture
def fetch(hub, tmp_path):
    flags = ["--language=opencl", f"--output={tmp_path / 'out'}", f"--github_url={hub.url}"]
    return lambda *more: main(["corpus", "fetch-github", *flags, *more])


def test_every_page_is_fetched_and_builds_with_its_stars(fetch, hub, build, select, tmp_path):
    assert fetch() == 0
    assert any("q=language%3AOpenCL" in path for path, _ in hub.requests)
    assert sorted(path.name for path in tmp_path.glob("out/team/a/**/[!.]*.*")) == ["k.cl", "t.h"]
    query = "SELECT name, url, stars, forks, commit_date FROM repositories"
    assert select(build(tmp_path / "out"), query) == [
        (f"team/{name}", f"{hub.url}/team/{name}", stars, 2, "2021-02-03T04:05:06+00:00")
        for name, stars in (("a", 2), ("b", 1), ("c", 0))
    ]


def test_only_new_or_changed_repositories_are_downloaded(fetch, hub, tmp_path, capsys):
    fetch()
    hub.push("b", {"new.cl": ""})
    hub.push("d", {"k.cl": ""})
    hub.repositories["a"] |= {"stargazers_count": 99, "pushed_at": DATE}
    hub.requests.clear()
    assert fetch() == 0
    assert hub.downloads() == ["b", "d"]
    assert "1 new, 1 updated, 2 unchanged" in capsys.readouterr().out
    assert [path.name for path in tmp_path.glob("out/team/b/**/*.cl")] == ["new.cl"]
    assert '"stars": 99' in next(tmp_path.glob("out/team/a/.*.json")).read_text()


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize(
    "message, header, wait",
    [
        ("API rate limit exceeded for user", "X-RateLimit-Reset", 500),
        ("You have exceeded a secondary rate limit.", "Retry-After", 500),
        ("You have exceeded a secondary rate limit.", "X-Nothing", 60),
    ],
)
def test_a_rate_limit_is_waited_out(status, message, header, wait, fetch, hub):
    value = 500 + (int(time.time()) if header == "X-RateLimit-Reset" else 0)
    hub.faults["search"] = [(status, {header: value}, {"message": message})]
    assert fetch() == 0
    assert max(hub.waits) == pytest.approx(wait, abs=20)


THROTTLED = [
    (429, {}, b"<html>Slow down</html>"),
    (403, {"Retry-After": 7}, b""),
    (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}, b""),
    (403, {}, b"You have exceeded a secondary rate limit."),
    (503, {}, b""),
    (200, {"Content-Length": 999}, b'{"cut'),
]


@pytest.mark.parametrize("place", ["search", "a/branches", "a/tarball", "download/a"])
def test_every_request_outlasts_throttling_and_cut_connections(place, fetch, hub, tmp_path):
    for number, faults in enumerate([THROTTLED[:3], THROTTLED[3:]]):
        hub.faults[place] = faults
        assert fetch(f"--output={tmp_path / str(number)}") == 0
        assert (tmp_path / str(number) / "team/a/src/k.cl").exists() and not faults


def test_an_archive_that_is_cut_short_or_refused_once_is_downloaded_again(fetch, hub, capsys):
    whole = tarball(hub.repositories["a"]["files"])
    hub.faults["download/a"] = [(200, {}, whole[:90]), (200, {}, b""), (403, {}, b"")]
    assert fetch() == 0
    assert "3 new" in capsys.readouterr().out
    assert hub.downloads() == ["a", "a", "a", "a", "b", "c"]


@pytest.mark.parametrize("fault", [*THROTTLED, (200, {}, b"no archive")], ids=range(7))
def test_a_download_that_stays_throttled_fails_and_is_not_recorded(
    fault, fetch, hub, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("FEDSIM_TEMPFAIL", "1")
    hub.faults["download/a"] = [fault] * 6
    assert fetch() == 75
    assert "Skipped" not in capsys.readouterr().err and not list(tmp_path.glob("out/*/*"))
    assert sum(hub.waits) < 3600
    assert fetch() == 0 and (tmp_path / "out/team/a").exists()


def test_a_wait_may_be_named_by_a_date_but_may_not_last_for_hours(fetch, hub, capsys):
    soon = email.utils.formatdate(time.time() + 300, usegmt=True)
    hub.faults["download/a"] = [(429, {"Retry-After": wait}, b"") for wait in (soon, 86400)]
    assert fetch() == 2
    assert "wait 1,440 minutes" in capsys.readouterr().err
    assert max(hub.waits) == pytest.approx(300, abs=20)


def test_a_full_disk_stops_the_fetch_and_skips_nothing(fetch, capsys, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fail)
    assert fetch() == 2
    assert "No space" in (printed := capsys.readouterr().err) and "Skipped" not in printed


def test_a_failing_server_is_retried_and_a_later_run_resumes(fetch, hub, tmp_path, capsys):
    hub.faults = {"download/a": [(502, {}, b"")] * 2, "b/branches": [(500, {}, b"")] * 6}
    assert fetch() == 2
    assert "run the same command again" in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("out/*/*")] == ["a"]
    hub.requests.clear()
    assert fetch() == 0
    assert hub.downloads() == ["b", "c"]


def test_a_repository_that_cannot_be_had_is_skipped(fetch, hub, write, tmp_path, capsys):
    hub.faults["a/branches"] = [(404, {}, {"message": "Branch not found"})]
    hub.push("b", {"../../../escaped.cl": ""})
    hub.push("d", {})
    hub.faults["d/branches"] = [(403, {}, {"message": "Repository access blocked"})]
    write({"team/c/mine.cl": "mine"}, "out")
    assert fetch() == 0
    assert "4 skipped" in capsys.readouterr().out
    assert [path.name for path in tmp_path.rglob("*.cl")] == ["mine.cl"]


def test_the_token_goes_to_the_api_and_nowhere_else(fetch, hub, tmp_path, capsys, caplog):
    caplog.set_level(logging.DEBUG)
    assert fetch() == 0
    assert hub.downloads() == ["a", "b", "c"]
    for path, authorization in hub.requests:
        assert authorization == (None if path.startswith("/download") else f"token {TOKEN}")
    for status in (401, 422):
        hub.faults["search"] = [(status, {}, {"message": "Bad credentials"})]
        assert fetch() == 2
    stored = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert TOKEN not in stored + caplog.text + "".join(capsys.readouterr())


def test_an_address_without_https_is_refused_before_any_request(fetch, hub, capsys):
    assert fetch(f"--github_url={hub.url.replace('http', 'ftp')}") == 2
    assert "https://" in capsys.readouterr().err
    assert not hub.requests
