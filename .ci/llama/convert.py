"""Packs a SmolLM2 checkpoint for llama.cpp, whose own converter would need PyTorch.

    convert.py FOLDER OUTPUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches numpy the checkpoint's bfloat16)
import numpy
from safetensors import safe_open


def main(folder, output):
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(output, "llama")
    describe(writer, config)
    add_vocabulary(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe(writer, config):
    for key, add in {
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_hidden_layers": writer.add_block_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }.items():
        add(config[key])


def add_vocabulary(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    control = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer, folder, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with safe_open(folder / "model.safetensors", "numpy") as checkpoint:
        for key in checkpoint.keys():
            name = names.get_name(key.removesuffix(".weight"))
            weights = checkpoint.get_tensor(key).astype(numpy.float32)
            if name.endswith((".attn_q", ".attn_k")):
                weights = weights[rotary_order(len(weights), head_size)]
            kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
            writer.add_tensor(f"{name}.weight", gguf.quantize(weights, kind), raw_dtype=kind)


def rotary_order(rows, head_size):
    """The checkpoint rotates a row with the one half a head away; llama.cpp, with its neighbour."""
    half = head_size // 2
    return [head + row + far for head in range(0, rows, head_size) for row in range(half) for far in (0, half)]


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
