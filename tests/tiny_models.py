"""Folders as transformers saves them, of models with one or two small blocks of random weights."""

import json

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

SIZE, HEADS, POSITIONS, EPSILON = 8, 2, 24, 1e-3
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "red", "green", "blue", "cat", "dog", "owl", "##s"]
END = 257  # Of GPT-2, after a token for each byte and one for "re".


def reviews(count=36, seed=0):
    """Texts of 1 to 9 words at three sites. The label says whether the first word is a colour."""
    rng = np.random.default_rng(seed)
    texts = [list(rng.choice(WORDS[4:10], rng.integers(1, 10))) for _ in range(count)]
    moods = ["bright" if words[0] in WORDS[4:7] else "furry" for words in texts]
    sites = rng.choice(["a", "b", "c"], count)
    return pd.DataFrame({"site": sites, "review": map(" ".join, texts), "mood": moods})


COLUMNS = {"client_column": "site", "text_column": "review", "label_column": "mood"}


def _layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _save(folder, config, shapes, seed, **files):
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    weights = {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    for name, content in {"config": config, **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def _special(token, number):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"id": number, "content": token, "special": True, **flags}


_SIZES = {"hidden_size": SIZE, "num_attention_heads": HEADS, "intermediate_size": 2 * SIZE}


def bert(folder, model_type="bert", blocks=1, seed=0):
    """It also makes a RoBERTa, though with BERT's tokenizer."""
    positions = POSITIONS + 2 * (model_type == "roberta")
    config = _SIZES | {
        "model_type": model_type,
        "num_hidden_layers": blocks,
        "vocab_size": len(WORDS),
        "max_position_embeddings": positions,
        "layer_norm_eps": EPSILON,
        "hidden_dropout_prob": 0.1,
    }
    shapes = {
        "embeddings.word_embeddings.weight": (len(WORDS), SIZE),
        "embeddings.position_embeddings.weight": (positions, SIZE),
        "embeddings.token_type_embeddings.weight": (2, SIZE),
        **_layer("embeddings.LayerNorm", SIZE),
        **_layer("pooler.dense", SIZE, SIZE),
    }
    for block in (f"encoder.layer.{number}" for number in range(blocks)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            shapes |= _layer(f"{block}.attention.{name}", SIZE, SIZE)
        shapes |= _layer(f"{block}.attention.output.LayerNorm", SIZE)
        shapes |= _layer(f"{block}.intermediate.dense", 2 * SIZE, SIZE)
        shapes |= _layer(f"{block}.output.dense", SIZE, 2 * SIZE)
        shapes |= _layer(f"{block}.output.LayerNorm", SIZE)
    if model_type == "roberta":
        shapes = {f"roberta.{name}": shape for name, shape in shapes.items()}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [_special(token, number) for number, token in enumerate(WORDS[:4])],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: number for number, word in enumerate(WORDS)},
        },
    }
    return _save(folder, config, shapes, seed, tokenizer=tokenizer)


def gpt2(folder):
    config = {"model_type": "gpt2", "n_layer": 1, "n_head": HEADS, "n_embd": SIZE}
    config |= {"n_positions": POSITIONS, "vocab_size": END + 1, "resid_pdrop": 0.1}
    config |= {"bos_token_id": END, "eos_token_id": END}
    shapes = {"wte.weight": (END + 1, SIZE), "wpe.weight": (POSITIONS, SIZE)}
    for name in ("ln_f", "h.0.ln_1", "h.0.ln_2"):
        shapes |= _layer(name, SIZE)
    widths = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    for name, (inputs, outputs) in widths.items():
        shapes[f"h.0.{name}.weight"] = (inputs * SIZE, outputs * SIZE)
        shapes[f"h.0.{name}.bias"] = (outputs * SIZE,)
    # Printable bytes stand for themselves, and the others for the characters from 256 on.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [*map(chr, [*printable, *range(256, 256 + 68)]), "re", "<|endoftext|>"]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    vocabulary = {token: number for number, token in enumerate(tokens)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [_special(tokens[END], END)],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["r e"]},
    }
    return _save(folder, config, shapes, 0, tokenizer=tokenizer)


def vit(folder):
    config = _SIZES | {"model_type": "vit", "num_hidden_layers": 1, "qkv_bias": True}
    config |= {"image_size": 16, "patch_size": 8}
    config |= {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1}
    block = "encoder.layer.0"
    shapes = {
        "embeddings.cls_token": (1, 1, SIZE),
        "embeddings.position_embeddings": (1, 5, SIZE),
        **_layer("embeddings.patch_embeddings.projection", SIZE, 3, 8, 8),
        **_layer(f"{block}.intermediate.dense", 2 * SIZE, SIZE),
        **_layer(f"{block}.output.dense", SIZE, 2 * SIZE),
    }
    for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
        shapes |= _layer(f"{block}.attention.{name}", SIZE, SIZE)
    for name in ("layernorm", f"{block}.layernorm_before", f"{block}.layernorm_after"):
        shapes |= _layer(name, SIZE)
    shapes = {f"vit.{name}": shape for name, shape in shapes.items()}
    return _save(folder, config, shapes, 0, preprocessor_config={"image_mean": [0.4, 0.5, 0.6]})
