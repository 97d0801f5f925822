"""The chaos test's provider: a priced profile for each API, a fallback, and a model that sometimes fails."""

import re
from collections import defaultdict

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.system.durability.bill import purpose_of
from tests.system.durability.chaos import agents
from tests.system.durability.screening import MARK

PROFILES = {"chat": "openai", "responses": "openai_responses", "messages": "claude", "native": "ollama"}
FALLBACK = "spare"
PRICES = {
    name: {"input": 3 + n, "output": 15 + n, "cache_read": 0.25 + n, "cache_write": 3.75 + n}
    for n, name in enumerate((*PROFILES, FALLBACK))
}
"""Each profile's model has the name of the profile."""


def write_profiles(data_dir, model):
    tables = [
        f"""
        [profiles.{name}]
        protocol = "{protocol}"
        base_url = "{model.url}"
        api_key = "test-key"
        model = "{name}"
        context_window_tokens = 4000
        fallbacks = {[] if name == FALLBACK else [FALLBACK]}
        price = {{{", ".join(f"{kind} = {rate}" for kind, rate in PRICES[name].items())}}}
        """
        for name, protocol in (PROFILES | {FALLBACK: "openai"}).items()
    ]
    data_dir.mkdir(parents=True, mode=0o700)
    (data_dir / "config.toml").write_text("".join(tables))


def prompt_for(account):
    """Tells the model who pays, so that the model's count does not rest on the kernel's."""
    return f"The account is <{account}>."


def account_of(request):
    found = re.search(r"The account is <(.*?)>", request.text)
    return found[1] if found else ""


class UnreliableModel:
    """Calls tools for an input such as `s3-14`, and never finishes its answer to `stall`."""

    def __init__(self, rng):
        self._chance = rng
        self.stalls = defaultdict(Gate)
        """Where each account's answer to `stall` stops."""
        self.screened = set()
        """The accounts whose answers have the marker that the hook must mask."""

    def reply(self, request):
        mishap = self._chance.choices([None, "error", "refusal", "cut", "no usage"], [84, 4, 4, 4, 4])[0]
        if mishap == "error":
            return Failure(500)
        if mishap == "refusal" and request.model != FALLBACK:
            return Failure(400, "Only the fallback can answer.")
        last, account, is_step = request.turns[-1], account_of(request), purpose_of(request) == "step"
        word = last.text.split()[-1] if last.role == "user" and is_step else ""
        text = "Some words that take a while"
        if is_step:
            text += agents.signature(request) + f" {MARK}" * (account in self.screened)
        return Reply(
            ["Some ", "words ", self.stalls[account]] if word == "stall" else text,
            calls=_calls(request, word),
            delay=0.01,
            cut=mishap == "cut",
            report_usage=mishap != "no usage",
            cache_read_tokens=self._chance.randrange(8),
            cache_write_tokens=self._chance.randrange(8),
            reasoning_tokens=self._chance.randrange(50),
        )


def _calls(request, word):
    if not (found := re.fullmatch(r"s\d+-(\d+)", word)):
        return []
    number = int(found[1])
    names = ["charge", "notify", "look", *[["ask"], ["pick"], []][number % 3]]
    calls = [Call(name, {"for": word}) for name in names]
    if number % 2 == 0 and "agent_handoff" in request.tools:
        calls.append(Call("agent_handoff", {"agent": agents.partner_of(request)}))
    return calls
