"""SmolLM2 in llama.cpp, with all its matrices in Q4_0."""

from __future__ import annotations

import ctypes
import json
import statistics
import time
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import llama_cpp
import numpy as np
import safetensors.torch

IGNORE_LOG = llama_cpp.llama_log_callback(lambda *arguments: None)


def convert(repository: str, path: Path) -> None:
    config = json.loads(
        Path(huggingface_hub.hf_hub_download(repository, "config.json")).read_text()
    )
    weights = safetensors.torch.load_file(
        huggingface_hub.hf_hub_download(repository, "model.safetensors")
    )
    weights.setdefault("lm_head.weight", weights["model.embed_tokens.weight"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in weights.items():
        values = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves.
            halves = values.reshape(-1, 2, head_size // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        types = gguf.GGMLQuantizationType
        kind = types.Q4_0 if values.ndim == 2 else types.F32
        own_name = str(names.get_name(name, try_suffixes=[".weight"]))
        writer.add_tensor(own_name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaLoop:
    """Like BareLoop. llama.cpp computes the logits of the prompt's last token only."""

    def __init__(self, repository: str, path: Path, threads: int) -> None:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            convert(repository, path)
        llama_cpp.llama_log_set(IGNORE_LOG, ctypes.c_void_p())
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(
            bytes(path), llama_cpp.llama_model_default_params()
        )
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = 2048
        settings.n_threads = settings.n_threads_batch = threads
        self.context: Any = llama_cpp.llama_init_from_model(model, settings)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def generate(self, prompt: int, steps: int) -> dict[str, float]:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        tokens = np.random.default_rng(0).integers(100, 1000, prompt).tolist()
        durations = []
        for _ in range(steps + 1):
            start = time.perf_counter()
            ids = (llama_cpp.llama_token * len(tokens))(*tokens)
            if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(ids, len(ids))):
                raise RuntimeError("llama.cpp could not decode")
            logits = llama_cpp.llama_get_logits_ith(self.context, -1)
            tokens = [int(np.ctypeslib.as_array(logits, (self.vocabulary,)).argmax())]
            durations.append(time.perf_counter() - start)
        return {"prefill": 1000 * durations[0], "decode": 1000 * statistics.median(durations[1:])}
