"""A Granite with random weights, small enough to convert and load in a moment. It speaks nonsense."""

import json
import struct

import numpy as np
from gguf.vocab import bytes_to_unicode

TRAINED_TOKENS = 512
CHAT_TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}assistant:"
CONFIG = {
    "model_type": "granitemoehybrid",
    "layer_types": ["attention"],
    "num_local_experts": 0,
    "num_hidden_layers": 1,
    "hidden_size": 64,
    "shared_intermediate_size": 96,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 260,
    "max_position_embeddings": TRAINED_TOKENS,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
    "attention_multiplier": 0.125,
    "embedding_multiplier": 12,
    "residual_multiplier": 0.25,
    "logits_scaling": 4,
    "eos_token_id": 257,
}
LAYER = "model.layers.0"
SHAPES = {
    "model.embed_tokens.weight": (260, 64),
    "model.norm.weight": (64,),
    f"{LAYER}.input_layernorm.weight": (64,),
    f"{LAYER}.post_attention_layernorm.weight": (64,),
    f"{LAYER}.self_attn.q_proj.weight": (64, 64),
    f"{LAYER}.self_attn.k_proj.weight": (32, 64),
    f"{LAYER}.self_attn.v_proj.weight": (32, 64),
    f"{LAYER}.self_attn.o_proj.weight": (64, 64),
    f"{LAYER}.shared_mlp.input_linear.weight": (192, 64),
    f"{LAYER}.shared_mlp.output_linear.weight": (64, 96),
}


def write_tiny_granite(folder, *, config=CONFIG, shapes=SHAPES, dtype="BF16"):
    """Writes the files of a Hugging Face repository, and returns the weights."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    # Sixty-fourths below 1 fit bfloat16 exactly.
    weights = {name: (random.integers(-63, 64, shape) / 64).astype("<f4") for name, shape in shapes.items()}
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        raw = (values.view("<u4") >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data) + len(raw)]}
        data += raw
    encoded = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(encoded)) + encoded + data)

    vocabulary = {character: byte for byte, character in bytes_to_unicode().items()} | {"hi": 256}
    tokenizer = {
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [["h", "i"]]},
        "added_tokens": [
            {"id": 257, "content": "<|end_of_text|>", "special": True},
            {"id": 258, "content": "<tool_call>", "special": False},
        ],
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|end_of_text|>", "add_bos_token": False}))
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return weights
