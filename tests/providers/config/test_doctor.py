import base64
import json
import re
import zlib

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import APIS, agentkernel

KEY = "sk-never-shown-0123456789"
CHECKS = ["tool call", "forced tool", "thinking on", "thinking off", "structured output", "image"]
COLOURS = {b"\xff\0\0": "red", b"\0\xa0\0": "green", b"\0\0\xff": "blue", b"\xff\xff\0": "yellow"}


def check_of(request):
    question, body = request.turns[0].text, request.body
    if "prime" in question:
        settings = json.dumps([body.get(name) for name in ("reasoning_effort", "reasoning", "thinking", "think")])
        return "thinking off" if re.search("none|disabled|false", settings) else "thinking on"
    openings = {"door code?": "tool call", "morning": "forced tool", "Norway": "structured output", "colour": "image"}
    return next(check for words, check in openings.items() if words in question)


def colours_in(request):
    png = base64.b64decode(re.search(rb"iVBOR[\w+/=]+", request.raw)[0])
    rows = zlib.decompressobj().decompress(png.partition(b"IDAT")[2])
    return f"{COLOURS[rows[1:4]]}, {COLOURS[rows[-3:]]}."


def capable(request):
    match check_of(request):
        case "tool call" if request.turns[-1].role == "tool":
            return request.turns[-1].text
        case "tool call" | "forced tool":
            return Reply(calls=[Call("get_door_code")])
        case "thinking on":
            return Reply("211", thinking="Not 201.")
        case "thinking off":
            return "211"
        case "structured output":
            return '```json\n{"city": "Oslo", "letters": 4}\n```'
    return colours_in(request)


def behave(request):
    match request.model, check_of(request):
        case "missing", _:
            return Failure(404, "No such model")
        case "locked", _:
            return Failure(401, f"Bad key {KEY}")
        case "chatty", "tool call":
            return "I have no tools."
        case "deaf", "tool call" if request.turns[-1].role == "tool":
            return "No idea."
        case "weak", "thinking on":
            return Reply("", output_tokens=1)
        case "weak", "thinking off":
            return Reply("7", thinking="Hm.")
        case "weak", "structured output":
            return '{"city": "Oslo", "letters": "four"}'
        case "weak", "forced tool" | "image":
            return "Red, green, blue or yellow.\x1b[2J"
        case "flaky", "forced tool" | "structured output":
            return Failure(500, f"Broken for {KEY}")
        case "fussy", _ if "temperature" in request.body:
            return Failure(400, "Unsupported parameter: 'temperature'")
        case "fussy", "image" if request.turns[0].media:
            return Failure(400, "This model does not support image input.")
        case "fussy", "image":
            return "I see none."
        case "slow", "thinking on":
            return Reply(thinking=["Let me see.", Gate()])
        case "slow", "thinking off":
            return Reply([Gate()])
    return capable(request)


async def examine(folder, model, profiles, *flags, settings=""):
    model.check_prefix = False  # Each profile's conversation opens with the same words.
    model.respond_with(behave)
    tables = (
        f'[profiles.{name}]\nprotocol = "{api}"\nbase_url = "{model.url}"\nmodel = "{name}"\napi_key = "{KEY}"\n'
        f"{settings}\n"
        for name, api in profiles.items()
    )
    (folder / "config.toml").write_text("".join(tables))
    return await agentkernel("doctor", "--data-dir", folder, *flags)


def verdicts(ended):
    """Returns the verdict of each check that ran, in order."""
    lines = re.findall(rf"^  (\w+) +({'|'.join(CHECKS)})  ", ended.stdout, re.MULTILINE)
    return [verdict for verdict, _ in lines]


async def test_working_providers_pass_in_every_api(tmp_path, model):
    ended = await examine(tmp_path, model, {f"my_{api}": api for api in APIS}, "--base-url", model.url, "--model", "m")
    assert (ended.returncode, ended.stderr, verdicts(ended)) == (0, "", ["ok"] * 30), ended.stdout
    assert [(request.api, check_of(request)) for request in model.requests] == [
        (api, check) for api in ("openai", *APIS) for check in ("tool call", *CHECKS)
    ]


async def test_the_tool_call_uses_the_configured_output_limit_and_the_other_checks_a_small_one(tmp_path, model):
    await examine(tmp_path, model, {f"my_{api}": api for api in APIS}, settings="max_tokens = 20000")
    limits = {check: [] for check in CHECKS}
    for request in model.requests:
        limits[check_of(request)].append(int(re.search(rb'"(max_\w*tokens|num_predict)":(\d+)', request.raw)[2]))
    assert limits.pop("tool call") == [20_000] * 8
    assert max(map(max, limits.values())) <= 10_000


async def test_a_real_models_rules_are_learned_and_each_change_is_shown(tmp_path, model):
    model.behaves_like["nova"] = "kimi-k2.6"
    ended = await examine(tmp_path, model, {"nova": "openai"}, settings="temperature = 0.3")
    assert (ended.returncode, len(verdicts(ended)), bool(model.refusals)) == (0, 6, True), ended.stdout
    for setting in ("temperature = 0.3", "tool_choice"):
        assert re.search(f"note +The model nova does not take .*{setting}", ended.stdout), ended.stdout


async def test_each_fault_is_named_with_its_fix(tmp_path, model):
    ended = await examine(tmp_path, model, dict.fromkeys(["missing", "locked", "chatty", "deaf", "sound"], "openai"))
    assert (ended.returncode, verdicts(ended)) == (1, ["FAILED"] * 2 + ["FAILED", *["ok"] * 5] * 2 + ["ok"] * 6)
    for words in (
        "lists these models: fake-model",
        "check api_key",
        "tools_mode to text_match",
        "did not use its result",
    ):
        assert words in ended.stdout
    assert KEY not in ended.stdout + ended.stderr


async def test_a_weak_model_gets_notes_and_passes(tmp_path, model):
    ended = await examine(tmp_path, model, {"weak": "openai"})
    assert (ended.returncode, verdicts(ended)) == (0, ["ok", *["note"] * 5])
    assert ("does not match the schema" in ended.stdout, "\x1b" in ended.stdout) == (True, False)


async def test_a_provider_error_fails_its_check_and_the_others_still_run(tmp_path, model):
    ended = await examine(tmp_path, model, {"flaky": "openai"})
    assert (ended.returncode, verdicts(ended)) == (1, ["ok", "FAILED", "ok", "ok", "FAILED", "ok"])
    assert ("Broken for" in ended.stdout, KEY in ended.stdout) == (True, False)


async def test_what_the_kernel_had_to_change_is_noted_once(tmp_path, model):
    ended = await examine(tmp_path, model, {"fussy": "openai"}, settings="temperature = 0.5")
    assert (ended.returncode, verdicts(ended)) == (0, [*["ok"] * 5, "note"])
    assert ended.stdout.count("does not take temperature = 0.5") == 1
    assert "The provider refused the image" in ended.stdout


async def test_a_model_that_takes_no_images_is_sent_none(tmp_path, model):
    ended = await examine(tmp_path, model, {"blind": "openai"}, settings="supports_image = false")
    assert (ended.returncode, verdicts(ended), "Skipped" in ended.stdout) == (0, [*["ok"] * 5, "note"], True)
    assert "image" not in map(check_of, model.requests)


async def test_each_check_has_its_own_timeout_and_only_silence_fails(tmp_path, model):
    ended = await examine(tmp_path, model, {"slow": "openai"}, "--timeout", "3")
    assert (ended.returncode, verdicts(ended)) == (1, ["ok", "ok", "note", "FAILED", "ok", "ok"])


async def test_with_nothing_configured_it_says_how_to_set_a_provider(tmp_path):
    ended = await agentkernel("doctor", "--data-dir", tmp_path)
    assert (ended.returncode, ended.stderr.count("\n"), "OPENAI_API_KEY" in ended.stderr) == (1, 1, True)
    assert "does not try the embedded model" in ended.stderr
