from agentkernel_server.testing import Call, Failure, Reply
from tests.harness import APIS, agentkernel

KEY = "sk-never-shown-0123456789"


def behave(request):
    match request.model:
        case "missing":
            return Failure(404, "No such model")
        case "locked":
            return Failure(401, f"Bad key {KEY}")
        case "chatty":
            return "I have no tools."
    if request.turns[-1].role != "tool":
        return Reply(calls=[Call(request.tools[0])])
    return "No idea." if request.model == "deaf" else request.turns[-1].text


async def examine(folder, model, profiles, *flags):
    model.check_prefix = False  # Each profile's conversation opens with the same words.
    model.respond_with(behave)
    tables = (
        f'[profiles.{name}]\nprotocol = "{api}"\nbase_url = "{model.url}"\nmodel = "{name}"\napi_key = "{KEY}"\n'
        for name, api in profiles.items()
    )
    (folder / "config.toml").write_text("".join(tables))
    return await agentkernel("doctor", "--data-dir", folder, *flags)


async def test_working_providers_pass_in_every_api(tmp_path, model):
    ended = await examine(tmp_path, model, {f"my_{api}": api for api in APIS}, "--base-url", model.url, "--model", "m")
    assert (ended.returncode, ended.stderr, ended.stdout.count("  ok ")) == (0, "", 5)
    assert [request.api for request in model.requests[::2]] == ["openai", *APIS]


async def test_each_fault_is_named_with_its_fix(tmp_path, model):
    ended = await examine(tmp_path, model, dict.fromkeys(["missing", "locked", "chatty", "deaf", "sound"], "openai"))
    assert (ended.returncode, ended.stdout.count("FAILED"), ended.stdout.count("  ok ")) == (1, 4, 1)
    for words in (
        "lists these models: fake-model",
        "check api_key",
        "tools_mode to text_match",
        "did not use its result",
    ):
        assert words in ended.stdout
    assert KEY not in ended.stdout + ended.stderr


async def test_with_nothing_configured_it_says_how_to_set_a_provider(tmp_path):
    ended = await agentkernel("doctor", "--data-dir", tmp_path)
    assert (ended.returncode, ended.stderr.count("\n"), "OPENAI_API_KEY" in ended.stderr) == (1, 1, True)
    assert "does not try the embedded model" in ended.stderr
