import pytest

from tests.harness import agentkernel


async def test_serve_makes_a_chosen_file_the_default_provider(new_kernel, connect, tiny_gguf):
    kernel = await new_kernel("--local-model", tiny_gguf, "--local-context-tokens", 300, "--local-threads", 1)
    client = await connect(kernel)
    provider = (await client.call("provider.get", "any"))["provider"]
    assert (provider["model"], provider["context_window_tokens"]) == ("tiny 模型", 300)
    assert provider["base_url"].startswith("http://127.0.0.1:")
    assert await kernel.stop() == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [([], "OPENAI_API_KEY or ANTHROPIC_API_KEY"), (["--local-model", "missing.gguf"], "missing.gguf (No such file")],
    ids=["offline", "missing file"],
)
async def test_serve_exits_with_one_sentence_if_it_cannot_have_its_model(tmp_path, flags, words):
    environment = {"AGENTKERNEL_EMBEDDED_MODEL": "true"}
    done = await agentkernel("serve", "--addr", "127.0.0.1:0", *flags, env=environment, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    (sentence,) = done.stderr.splitlines()
    assert words in sentence
