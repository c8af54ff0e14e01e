"""Fetches SmolLM2 (135M or 1.7B) or SmolLM3 (3B), and converts it for llama-server.

Usage: python -m tests.support.smollm 135M
"""

import json
import os
import sys
from itertools import chain
from pathlib import Path

from tests.support.programs import CACHE


def name_of(size):
    return "SmolLM3-3B" if size == "3B" else f"SmolLM2-{size}-Instruct"


def gguf_path(size):
    return CACHE / f"{name_of(size)}-Q8_0.gguf"


def fetch(size):
    target = gguf_path(size)
    if target.exists():
        return
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import snapshot_download

    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model*.safetensors"]
    folder = Path(snapshot_download(f"HuggingFaceTB/{name_of(size)}", allow_patterns=files))
    target.parent.mkdir(parents=True, exist_ok=True)
    convert(folder, target.with_suffix(".part"))
    target.with_suffix(".part").rename(target)


def convert(folder, target):
    """Write a Llama-architecture model in bf16 safetensors as a Q8_0 GGUF file."""
    import gguf

    config = json.loads((folder / "config.json").read_bytes())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(target, config["model_type"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)

    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"] | added
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if config["model_type"] == "llama" else "smaug-bpe")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    kinds = dict.fromkeys(added.values(), gguf.TokenType.USER_DEFINED)
    kinds |= dict.fromkeys(special, gguf.TokenType.CONTROL)
    writer.add_token_types([kinds.get(i, gguf.TokenType.NORMAL) for i in range(len(vocabulary))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in chain(*map(_tensors, sorted(folder.glob("model*.safetensors")))):
        if count := heads if "q_proj" in name else kv_heads if "k_proj" in name else 0:
            halves = tensor.reshape(count, 2, -1, tensor.shape[1])  # llama.cpp interleaves them
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(gguf_name, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(path):
    import numpy as np

    raw = np.memmap(path, np.uint8, "r")
    start = 8 + int(raw[:8].view("<u8")[0])
    for name, entry in json.loads(bytes(raw[8:start])).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16"
            begin, end = (start + offset for offset in entry["data_offsets"])
            widened = np.array(raw[begin:end]).view("<u2").astype("<u4") << 16
            yield name, widened.view("<f4").reshape(entry["shape"])


if __name__ == "__main__":
    fetch(sys.argv[1])
