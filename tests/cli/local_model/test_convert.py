import gguf
import numpy as np
import pytest

from agentkernel_cli.admin.local_model.convert import granite_to_gguf
from agentkernel_server.errors import SetupError
from tests.cli.local_model.tiny_granite import CHAT_TEMPLATE, CONFIG, LAYER, SHAPES, write_tiny_granite

HALF_AN_8_BIT_STEP = 0.005


def test_every_weight_arrives_where_llama_cpp_looks_for_it(tmp_path):
    source = write_tiny_granite(tmp_path)
    granite_to_gguf(tmp_path, tmp_path / "out.gguf", name="tiny")

    def paired_rows(heads):
        return [head * 32 + half + row for head in range(heads) for row in range(16) for half in (0, 16)]

    expected = {
        "token_embd": source["model.embed_tokens.weight"],
        "output_norm": source["model.norm.weight"],
        "blk.0.attn_norm": source[f"{LAYER}.input_layernorm.weight"],
        "blk.0.ffn_norm": source[f"{LAYER}.post_attention_layernorm.weight"],
        "blk.0.attn_q": source[f"{LAYER}.self_attn.q_proj.weight"][paired_rows(heads=2)],
        "blk.0.attn_k": source[f"{LAYER}.self_attn.k_proj.weight"][paired_rows(heads=1)],
        "blk.0.attn_v": source[f"{LAYER}.self_attn.v_proj.weight"],
        "blk.0.attn_output": source[f"{LAYER}.self_attn.o_proj.weight"],
        "blk.0.ffn_gate": source[f"{LAYER}.shared_mlp.input_linear.weight"][:96],
        "blk.0.ffn_up": source[f"{LAYER}.shared_mlp.input_linear.weight"][96:],
        "blk.0.ffn_down": source[f"{LAYER}.shared_mlp.output_linear.weight"],
    }
    tensors = {tensor.name.removesuffix(".weight"): tensor for tensor in gguf.GGUFReader(tmp_path / "out.gguf").tensors}
    assert tensors.keys() == expected.keys()
    for name, tensor in tensors.items():
        assert tensor.tensor_type.name == ("F32" if name.endswith("norm") else "Q8_0")
        weights = gguf.dequantize(tensor.data, tensor.tensor_type)
        np.testing.assert_allclose(weights, expected[name], atol=HALF_AN_8_BIT_STEP, err_msg=name)


def test_the_scales_and_the_tokenizer_arrive(tiny_gguf):
    fields = {name: field.contents() for name, field in gguf.GGUFReader(tiny_gguf).fields.items()}
    scales = ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    assert [fields[f"granite.{name}"] for name in scales] == [0.125, 12, 0.25, 4]
    assert list(zip(fields["tokenizer.ggml.tokens"], fields["tokenizer.ggml.token_type"], strict=True))[256:] == [
        ("hi", gguf.TokenType.NORMAL),
        ("<|end_of_text|>", gguf.TokenType.CONTROL),
        ("<tool_call>", gguf.TokenType.USER_DEFINED),
        ("[PAD259]", gguf.TokenType.UNUSED),
    ]
    assert fields["tokenizer.ggml.merges"] == ["h i"]
    assert fields["tokenizer.ggml.eos_token_id"] == 257
    assert fields["tokenizer.ggml.add_bos_token"] is False
    assert fields["tokenizer.chat_template"] == CHAT_TEMPLATE


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ({"config": CONFIG | {"model_type": "llama"}}, "not a dense Granite"),
        ({"config": CONFIG | {"layer_types": ["attention", "mamba"]}}, "not a dense Granite"),
        ({"config": CONFIG | {"num_local_experts": 8}}, "not a dense Granite"),
        ({"dtype": "F16"}, "F16 weights"),
        ({"shapes": SHAPES | {"model.surprise.weight": (64,)}}, "unknown tensor, model.surprise.weight"),
    ],
)
def test_a_model_that_would_come_out_wrong_is_refused(tmp_path, difference, cause):
    write_tiny_granite(tmp_path, **difference)
    with pytest.raises(SetupError, match=cause):
        granite_to_gguf(tmp_path, tmp_path / "out.gguf", name="tiny")
    assert not (tmp_path / "out.gguf").exists()
