"""Converts a dense Granite 4.0 model from Hugging Face's layout to an 8-bit GGUF, with numpy alone."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from agentkernel_server.errors import SetupError

WEIGHTS_FILE = "model.safetensors"
DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")

_Config = dict[str, Any]
_Weights = NDArray[np.float32]


def granite_to_gguf(source: Path, target: Path, *, name: str) -> None:
    try:
        config = _read_json(source / "config.json")
        _require_dense_granite(config)
        with closing(gguf.GGUFWriter(target, "granite")) as writer:
            writer.add_name(name)
            _add_architecture(writer, config)
            _add_tokenizer(writer, source, config["vocab_size"])
            _add_weights(writer, source, config)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
    except (ValueError, LookupError) as error:
        raise SetupError(
            f"Cannot convert {name} to GGUF ({error}): restart to download it again, or use --local-model."
        ) from None


def _read_json(path: Path) -> _Config:
    content: _Config = json.loads(path.read_bytes())
    return content


def _require_dense_granite(config: _Config) -> None:
    # Other Granite models have Mamba layers and experts, which llama.cpp's `granite` architecture does not support.
    is_granite = config["model_type"] == "granitemoehybrid"
    if not is_granite or set(config["layer_types"]) != {"attention"} or config["num_local_experts"]:
        raise ValueError("it is not a dense Granite 4.0 model")


def _add_architecture(writer: gguf.GGUFWriter, config: _Config) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, source: Path, vocab_size: int) -> None:
    tokenizer = _read_json(source / "tokenizer.json")
    known = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        # llama.cpp omits control tokens from its output, so `<tool_call>` must not be marked as a control token.
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        known[token["id"]] = token["content"], kind
    tokens = [known.get(number, (f"[PAD{number}]", gguf.TokenType.UNUSED)) for number in range(vocab_size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for the way that Granite 4.0 splits words.
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    # The merges, the ids of the special tokens, and the chat template.
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_weights(writer: gguf.GGUFWriter, source: Path, config: _Config) -> None:
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    with SafetensorsLocal(source / WEIGHTS_FILE) as tensors:
        for stored_name, tensor in tensors.items():
            for name, weights in _in_llama_layout(stored_name, _widen(tensor), config):
                gguf_name = gguf_names.get_name(name, try_suffixes=(".weight",))
                if gguf_name is None:
                    raise ValueError(f"it has an unknown tensor, {stored_name}")
                # Norms are tiny, and llama.cpp needs them at full precision.
                kind = gguf.GGMLQuantizationType.F32 if weights.ndim == 1 else gguf.GGMLQuantizationType.Q8_0
                writer.add_tensor(gguf_name, gguf.quantize(weights, kind), raw_dtype=kind)


def _widen(tensor: LocalTensor) -> _Weights:
    """numpy has no bfloat16, which is the upper half of a float32."""
    if tensor.dtype != "BF16":
        raise ValueError(f"it holds {tensor.dtype} weights, not BF16")
    bits = np.asarray(tensor.mmap_bytes()).view("<u2").astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32).reshape(tensor.shape)


def _in_llama_layout(name: str, weights: _Weights, config: _Config) -> Iterator[tuple[str, _Weights]]:
    if "shared_mlp.input_linear" in name:
        gate, up = np.split(weights, 2)
        yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), gate
        yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), up
    elif "shared_mlp.output_linear" in name:
        yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights
    elif ".q_proj." in name:
        yield name, _interleave_rotary_pairs(weights, config["num_attention_heads"])
    elif ".k_proj." in name:
        yield name, _interleave_rotary_pairs(weights, config["num_key_value_heads"])
    else:
        yield name, weights


def _interleave_rotary_pairs(weights: _Weights, heads: int) -> _Weights:
    """Hugging Face rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
