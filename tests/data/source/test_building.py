import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from fedsim.base.errors import InputError
from fedsim.cli.main import main
from fedsim.data.config import CorpusConfig
from fedsim.data.loading import load_corpus
from fedsim.data.source import preparing
from fedsim.data.source.outcomes import MAX_FILE_BYTES

DATE = "2020-01-02T03:04:05+01:00"


def commit(folder, url):
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    environment = {**os.environ, "GIT_COMMITTER_DATE": DATE, "GIT_CONFIG_GLOBAL": os.devnull}
    for step in ("init -q", f"remote add origin {url}", "add .", "commit -qm test"):
        subprocess.run([*git, *step.split()], check=True, env=environment)


def clients(stored):
    return sorted(client for _, client, _ in stored.texts())


@pytest.mark.needs("git")
def test_a_repository_is_a_client_with_its_origin_and_files(write, build, select, kernel):
    text = kernel()
    data = write({"team/tool/src/a.cl": text, "plain/deep/B.CL": kernel(), "c.cl": kernel()})
    write({"plain/data.csv": "a,b", "plain/node_modules/d.cl": kernel()})
    commit(data / "team/tool", "https://me:secret@example.org/tool.git")
    stored = build(data)
    assert clients(stored) == ["plain", "repos", "team/tool"]
    assert select(stored, "SELECT name, url, commit_date FROM repositories WHERE url NOT NULL") == [
        ("team/tool", "https://example.org/tool.git", DATE)
    ]
    assert select(
        stored, "SELECT path, sha256, size FROM files WHERE repository = 'team/tool'"
    ) == [("src/a.cl", hashlib.sha256(text.encode()).hexdigest(), len(text))]


@pytest.mark.needs("git")
def test_one_repository_or_one_file_is_one_client(write, build, kernel):
    data = write({"a/a.cl": kernel(), "b/b.cl": kernel()})
    commit(data, "https://example.org/tool.git")
    assert clients(build(data)) == ["repos", "repos"]
    assert clients(build(data / "a/a.cl")) == ["a.cl"]


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_archives_give_what_their_folders_give(form, write, build, kernel, tmp_path):
    data = write({"a/a.cl": kernel(), "b/b.cl": kernel()})
    expected = list(build(data).texts())
    assert len(expected) == 2
    whole = shutil.make_archive(tmp_path / "all", form, tmp_path, "repos")
    assert list(build(whole).texts()) == expected
    for name in "ab":
        shutil.make_archive(tmp_path / "packages" / name, form, data, name)
    assert list(build(tmp_path / "packages").texts()) == expected


def test_line_ends_marks_and_bytes_in_comments_change_nothing(write, build, kernel):
    text = kernel()
    saved = b"\xef\xbb\xbf// caf\xe9\r\n" + text.replace("\n", "\r\n").encode()
    assert list(build(write({"a/a.cl": saved})).texts()) == [("train", "a", text)]


def test_nothing_outside_a_repository_is_read(write, build, kernel):
    includes = '#include "../b/secret.h"\n#include "link.h"\n#include "folder/secret.h"\n'
    data = write({"a/a.cl": includes + kernel(), "b/secret.h": "int hidden;" + kernel()})
    for name, target in {"link.h": "b/secret.h", "link.cl": "b/secret.h", "folder": "b"}.items():
        (data / "a" / name).symlink_to(data / target)
    stored = build(data)
    assert clients(stored) == ["a"]
    assert b"hidden" not in stored.path.read_bytes()


@pytest.mark.needs("clang")
def test_a_file_that_cannot_be_used_is_counted_with_its_reason(
    write, build, select, kernel, capsys
):
    good = kernel()
    files = {
        "a.cl": (good, None),
        "b.cl": (good, "duplicate"),
        "c.cl": ("// only a comment differs\n" + good, "duplicate"),
        "d.cl": (" /* nothing */\n", "empty"),
        "e.cl": ("int helper();", "no kernel"),
        "f.cl": (kernel().encode("utf-16"), "not UTF-8 text"),
        "g.cl": (kernel() + " " * MAX_FILE_BYTES, "too large"),
        "h.cl": (kernel() + "(" * 201, "nested too deeply"),
        "i.cl": (kernel().replace("int", "TYPE"), "refused by the checker"),
    }
    data = write({f"r/{name}": text for name, (text, _) in files.items()})
    stored = build(data, check_source=True)
    reasons = dict(select(stored, "SELECT path, reason FROM files"))
    assert reasons == {name: reason for name, (_, reason) in files.items()}
    assert main(["corpus", "build", f"--data={data}", "--language=OpenCL", "--check_source"]) == 0
    assert "2 duplicate, 1 empty" in capsys.readouterr().err


def test_no_training_text_is_also_a_test_text(write, build, kernel):
    shared, own = kernel(), kernel()
    test = write({"b/copy.cl": "\n" + shared, "b/own.cl": own}, "held")
    stored = build(write({"a/a.cl": shared}), test_data=test)
    assert set(stored.texts()) == {("train", "a", shared), ("test", "b", own)}


def test_a_second_build_reads_and_prepares_only_what_changed(write, build, kernel, monkeypatch):
    data = write({"r/a.cl": '#include "t.h"\n' + kernel(), "r/b.cl": kernel(), "r/t.h": "int x;"})
    first = build(data)
    write({"r/t.h": "int changed;"})
    read, prepared = [], []
    read_bytes, prepare = Path.read_bytes, preparing.prepare
    monkeypatch.setattr(Path, "read_bytes", lambda p: read.append(p) or read_bytes(p))
    monkeypatch.setattr(preparing, "prepare", lambda *a: prepared.append(a[0]) or prepare(*a))
    second = build(data)
    assert [path.name for path in read if data in path.parents] == ["t.h"]
    assert [text.split(";")[0] for text in prepared] == ["int changed"]
    assert first.id != second.id == build(shutil.copytree(data, data.with_name("copy"))).id


@pytest.mark.needs("clang")
def test_static_features_gives_each_kernel_that_stands_alone_once(write, build, kernel):
    needy = "int f() { return 1; }\nkernel void needy(global int *p) { *p = f(); }\n"
    first = kernel()
    data = write({"r/a.cl": needy + first, "r/b.cl": first.replace("out", "p") + kernel()})
    stored = build(data, encoding="static_features", rename_identifiers=True, check_source=True)
    head = (
        "/* comp=0 rational=0 mem=1 localmem=0 coalesced=0 atomic=0 coalesced/mem=0 comp/mem=0 */"
    )
    assert [text for *_, text in stored.texts()] == [
        f"{head}\nkernel void A(global int *a) {{\n  a[0] = {n};\n}}\n" for n in (0, 1)
    ]


def test_without_preprocessing_the_text_is_as_written(write, build):
    text = "// kept\ncontract   C {}"
    stored = build(write({"r/C.sol": text}), "sol", preprocess=False)
    assert list(stored.texts()) == [("train", "r", text)]


@pytest.mark.parametrize(
    "files, message",
    [
        ({"r/a.cl": "x"}, r"holds no python files \(\.py\)"),
        ({"r/a.py": "print 1", "r/b.py": ""}, "1 cannot be parsed, 1 empty"),
        ({"r/a.py": "x = " + "1 + " * 100_000 + "1"}, "1 nested too deeply"),
    ],
)
def test_a_folder_with_nothing_to_use_says_why(files, message, write, build):
    with pytest.raises(InputError, match=message):
        build(write(files), "python")


def test_code_loads_as_windows_of_greedy_tokens(write, kernel, cache):
    data = write({f"{name}/{n}.cl": kernel() for name in "ab" for n in range(6)})
    config = CorpusConfig(data=data, language="opencl", atomizer="greedy", sequence_length=16)
    corpus = load_corpus(config)
    x, _ = corpus.train.load(corpus.train.sizes.nonzero()[0][:1])
    assert "kernel" in corpus.vocabulary.atoms
    assert corpus.vocabulary.decode(x.ravel()).startswith("kernel void fill(global int *out) {\n")
