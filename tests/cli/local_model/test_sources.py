import os
import sys
from pathlib import Path

import httpx
import pytest

from agentkernel_cli.admin.local_model import local_model
from agentkernel_server.errors import SetupError
from tests.cli.local_model.holder import Holder, answer
from tests.cli.local_model.processes import wait_until_gone

HUB_SPEC = "acme/tiny:q8/tiny.gguf"


def start(spec):
    return local_model(spec, context_tokens=256, threads=1)


def refusal(spec):
    with pytest.raises(SetupError) as caught, start(spec):
        pass
    sentence = str(caught.value)
    assert sentence.endswith(".") and "\n" not in sentence
    return sentence


def kept_files(cache):
    return [path.name for path in cache.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_the_default_model_is_downloaded_and_converted_once_and_then_needs_no_network(hub, cache, capfd, monkeypatch):
    with start(None) as first:
        assert first.name == "granite-4.0-350m"
    said = capfd.readouterr()
    assert said.out == ""
    steps = ["Downloading ibm-granite/granite-4.0-350m", "100%|", "Converting", "Starting", "ready"]
    assert sorted(steps, key=said.err.index) == steps
    assert kept_files(cache) == ["granite-4.0-350m-bd8a1497-q8_0.gguf"]

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with start(None) as second:
        assert answer(second)
    assert second.api_key != first.api_key


def test_only_the_default_model_runs_at_temperature_zero(hub, tiny_gguf):
    def temperature(spec):
        with start(spec) as model:
            url = model.base_url.removesuffix("/v1") + "/props"
            properties = httpx.get(url, headers={"Authorization": f"Bearer {model.api_key}"}).json()
        return properties["default_generation_settings"]["params"]["temperature"]

    assert temperature(None) == 0
    assert temperature(str(tiny_gguf)) > 0


@pytest.mark.parametrize(("variable", "below"), [("XDG_CACHE_HOME", "agentkernel"), ("HOME", ".cache/agentkernel")])
def test_a_file_from_the_hub_is_kept_in_the_users_cache_folder(hub, tiny_gguf, tmp_path, monkeypatch, variable, below):
    monkeypatch.delenv("AGENTKERNEL_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    with start(HUB_SPEC) as model:
        assert model.name == "tiny"
    assert (tmp_path / below / "models/acme/tiny/q8/tiny.gguf").read_bytes() == tiny_gguf.read_bytes()


def test_a_local_file_wins_over_a_repository_of_the_same_spelling(tiny_gguf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("acme").mkdir()
    Path("acme/tiny:v1.gguf").symlink_to(tiny_gguf)
    with start("acme/tiny:v1.gguf") as model:
        assert model.name == "tiny:v1"


def test_two_first_starts_at_once_download_once(hub):
    hub.may_finish.clear()
    with Holder() as first:
        assert hub.half_sent.wait(60)
        with Holder() as second:
            second.wait_until_it_says("Waiting for another process")
            hub.may_finish.set()
            assert answer(first.model()) == answer(second.model())
    assert hub.downloads.count("model.safetensors") == 1


def test_a_first_start_that_is_killed_leaves_nothing_that_the_next_trips_on(hub, cache):
    hub.may_finish.clear()
    with Holder(HUB_SPEC) as holder:
        assert hub.half_sent.wait(60)
        downloader = holder.child()
        holder.kill()
        wait_until_gone(downloader)
    assert "tiny.gguf" not in kept_files(cache)

    hub.may_finish.set()
    with start(HUB_SPEC) as model:
        assert answer(model)
    assert kept_files(cache) == ["tiny.gguf"]


@pytest.mark.parametrize(("offline_mode", "cause"), [("0", "out of reach"), ("1", "HF_HUB_OFFLINE is set")])
def test_offline_it_says_how_to_set_a_provider(monkeypatch, capfd, offline_mode, cause):
    monkeypatch.setenv("HF_HUB_OFFLINE", offline_mode)
    sentence = refusal(None)
    for words in (cause, "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "--base-url and --model"):
        assert words in sentence
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("spec", "hub_refusal", "cause"),
    [
        ("acme/nothing:tiny.gguf", None, "no such repository"),
        ("acme/tiny:nothing.gguf", None, "no such file"),
        ("acme/tiny:README.md", None, "acme/tiny:README.md is not a GGUF file"),
        (HUB_SPEC, (403, "GatedRepo"), "gated"),
        (HUB_SPEC, (503, ""), "answered 503"),
    ],
)
def test_a_download_that_fails_names_the_cause_and_keeps_nothing(hub, cache, capfd, spec, hub_refusal, cause):
    hub.refusal = hub_refusal
    assert cause in refusal(spec)
    assert kept_files(cache) == []
    assert "Traceback" not in capfd.readouterr().err


def test_weights_that_are_cut_short_are_not_cached(hub, cache):
    files = hub.repos["ibm-granite/granite-4.0-350m"]
    files["model.safetensors"] = files["model.safetensors"][:-100]
    assert "Cannot convert" in refusal(None)
    assert kept_files(cache) == []


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("missing.gguf", "No such file"),
        ("acme/tiny", "OWNER/REPO:FILE.gguf"),
        ("", "is not a file"),
        ("pipe.gguf", "is not a file"),
        ("notes.gguf", "is not a GGUF file"),
        ("cut.gguf", "corrupted or incomplete"),
        ("acme/tiny:../../escape.gguf", "not a file's path inside a repository"),
        ("acme/tiny:/escape.gguf", "not a file's path inside a repository"),
        ("acme/tiny:big-00001-of-00002.gguf", "download all its parts"),
    ],
)
def test_a_bad_choice_of_model_gets_one_sentence(tiny_gguf, tmp_path, monkeypatch, spec, cause):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe.gguf")
    Path("notes.gguf").write_text("Not a model.")
    Path("cut.gguf").write_bytes(tiny_gguf.read_bytes()[:-1000])
    assert cause in refusal(spec)


def test_a_cache_that_cannot_be_written_names_the_setting(cache):
    cache.write_text("A file is in the way, which stops root too.")
    assert "set AGENTKERNEL_CACHE_DIR" in refusal(None)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    assert f"{sys.executable} -m pip install --constraint constraints.txt --editable '.[local]'" in refusal(None)
