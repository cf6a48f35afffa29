"""Finding a model's files. The hub here is a server of the test's own, on loopback."""

import hashlib
import http.server
import importlib.util
import json
import threading
from typing import ClassVar

import huggingface_hub.constants
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fedsim.base.errors import InputError
from fedsim.hub import base_model, image_preparation, sources
from fedsim.models.config import ModelConfig
from tests import tiny_models
from tests.tiny_models import COLUMNS

FIRST, SECOND = "a" * 40, "b" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    """It has one model, owner/model, with a folder for each commit."""

    commits: ClassVar = {}
    asked: ClassVar = []

    def do_HEAD(self):
        _, owner, name, _, revision, file = self.path.split("/")
        self.asked.append(file)
        commit = max(self.commits) if revision == "main" else revision
        path = self.commits[commit] / file if commit in self.commits else None
        error = "RevisionNotFound" if not path else None if path.exists() else "EntryNotFound"
        error = error if (owner, name) == ("owner", "model") else "RepoNotFound"
        content = b"" if error else path.read_bytes()
        self.send_response(404 if error else 200)
        headers = {"X-Error-Code": error, "X-Repo-Commit": commit, "Content-Length": len(content)}
        for header, value in (headers | {"ETag": hashlib.sha1(content).hexdigest()}).items():
            self.send_header(header, value)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(Hub, "commits", {FIRST: tiny_models.bert(tmp_path / "first")})
    monkeypatch.setattr(Hub, "asked", [])
    address = f"http://127.0.0.1:{server.server_port}"
    constants = huggingface_hub.constants
    url = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(sources, "_repository", sources.Repository)  # As in a new process.
    huggingface_hub.close_session()  # The next one sees that loopback needs no proxy.
    yield
    huggingface_hub.close_session()
    server.shutdown()
    server.server_close()


def test_a_revision_gives_the_same_files_after_the_branch_has_moved_and_needs_no_network(
    hub, tmp_path
):
    first = base_model.find("hf://owner/model")
    assert first.name == f"hf://owner/model@{FIRST}" == base_model.pinned(first.to_json())
    assert first.digest == base_model.find(str(tmp_path / "first")).digest
    Hub.commits[SECOND] = tiny_models.bert(tmp_path / "second", seed=1)
    assert base_model.find("hf://owner/model").digest != first.digest
    Hub.asked.clear()
    assert base_model.find(first.name) == first and not Hub.asked


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("hf://owner/other", "the hub has no such model"),
        ("hf://owner/model@v9", "no such revision"),
        ("hf://a/b/c", "write it as hf://OWNER/NAME"),
        ("hf://", "write it as hf://OWNER/NAME"),
        ("owner/model", "no folder owner/model.*hf://OWNER/NAME"),
    ],
)
def test_an_unknown_name_is_refused(hub, name, words):
    with pytest.raises(InputError, match=words):
        base_model.find(name)


def test_without_the_network_only_a_model_in_the_cache_is_found(hub, monkeypatch):
    found = base_model.find("hf://owner/model")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert base_model.find("hf://owner/model") == found
    with pytest.raises(InputError, match="the hub cannot be reached"):
        base_model.find("hf://owner/other")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "t5"}, 'architecture "t5"'),
        ({"model_type": "resnet"}, "hf://timm/resnet50"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "never runs"),
        ({"registered_name": "own>Model"}, "never runs"),
        ({"hidden_act": "relu"}, "hidden_act = 'relu'"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"vocab_size": None}, "vocab_size"),
        ({"layer_norm_eps": "1e-12"}, "layer_norm_eps"),
        ({"model_type": "gpt2", "n_positions": 9}, "bos_token_id"),
    ],
)
def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub, config, words):
    path = Hub.commits[FIRST] / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    with pytest.raises(InputError, match=words):
        base_model.find("hf://owner/model")
    assert set(Hub.asked) == {"config.json"}


def test_a_pickle_is_never_fetched(hub):
    (Hub.commits[FIRST] / "model.safetensors").rename(Hub.commits[FIRST] / "pytorch_model.bin")
    with pytest.raises(InputError, match="only safetensors, never a pickle"):
        base_model.find("hf://owner/model")
    assert "pytorch_model.bin" not in Hub.asked


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--sequence_length=25"], "at most 24"),
        (["--vocabulary_size=9"], "has its own tokenizer"),
        (["--model_image_size=32"], "this model reads text"),
        (["--lora_alpha=2"], "only with --lora_rank"),
        (["--lora_rank=2", "--freeze_base"], "Give one"),
        (["--lora_rank=2", "--model=bag_of_words"], "only with a pretrained --model"),
        (["--runtime=tff"], "copy for every client"),
        (["--model=GPT2"], "reads text, but the examples are labelled texts"),
        (["--model=GPT2", "--label_column=", "--freeze_base"], "nothing to train"),
    ],
)
def test_flags_that_do_not_suit_the_model_are_refused(cli, tmp_path, flags, words):
    tiny_models.reviews().to_csv(tmp_path / "reviews.csv", index=False)
    given = COLUMNS | {"data": tmp_path / "reviews.csv", "model": tiny_models.bert(tmp_path / "b")}
    given |= {"sequence_length": 8}
    given |= dict(flag[2:].split("=") for flag in flags if "=" in flag)
    if given["model"] == "GPT2":
        given["model"] = tiny_models.gpt2(tmp_path / "gpt2")
    arguments = [f"--{name}={value}" for name, value in given.items() if value]
    arguments += [flag for flag in flags if "=" not in flag]
    assert words in cli("train", "--experiment_name=e", *arguments, status=2)


def test_a_folder_with_two_sets_of_weights_is_refused(tmp_path):
    (tiny_models.bert(tmp_path) / "model.safetensors.index.json").write_text("{}")
    with pytest.raises(InputError, match="has both"):
        base_model.find(str(tmp_path))


def test_images_are_resized_and_cropped_as_pillow_does_it_for_timm():
    given = {"input_size": [3, 20, 20], "crop_pct": 0.8, "interpolation": "bicubic"}
    image = np.random.default_rng(0).random((31, 47), np.float32)
    preparation = image_preparation.of_timm({"pretrained_cfg": given | {"mean": 0, "std": 1}}, "")
    rows, columns = preparation.matrices(image.shape)
    resized = Image.fromarray(image).resize((37, 25), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(rows.T @ image @ columns, resized.crop((8, 2, 28, 22)), atol=1e-5)


@pytest.mark.parametrize(
    "given", [{"do_center_crop": True}, {"size": 256}, {"image_mean": None}, {"resample": "soft"}]
)
def test_a_preparation_of_images_that_would_not_be_followed_is_refused(given):
    with pytest.raises(InputError, match="prepare"):
        image_preparation.of_vit(given, 224, "--model=m")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "keras_hub" or None)
    with pytest.raises(InputError, match=r'needs keras_hub.*"\.\[pretrained\]"'):
        base_model.find("hf://owner/model")


def test_a_built_in_name_is_never_taken_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cnn", "mine"):
        (tmp_path / name).mkdir()
    names = ("cnn", "./cnn", "mine", "a/m.py:build")
    assert [ModelConfig(model=name).pretrained for name in names] == [None, "./cnn", "mine", None]


@pytest.fixture(scope="module")
def byte_tokenizer(tmp_path_factory):
    return base_model.find(str(tiny_models.gpt2(tmp_path_factory.mktemp("gpt2")))).tokenizer


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufffd")), st.integers(0, 30))
def test_tokens_count_their_characters_and_are_never_decoded_within_one(byte_tokenizer, text, cut):
    text += "<|endoftext|>"
    tokens = byte_tokenizer.encode(text).tolist()
    assert byte_tokenizer.decode(tokens) == text
    assert sum(map(byte_tokenizer.lengths.__getitem__, tokens)) == len(text)
    assert text.startswith(byte_tokenizer.decode(tokens[: byte_tokenizer.whole(tokens[:cut])]))
