"""Agents that get new versions during the round, and hand their sessions to each other.

Each prompt names its agent and version, and the model repeats that in its answers. So the history shows which
definition each step really had.
"""

import asyncio
import re
from collections import Counter

from tests.system.durability.chaos.history import is_hand_off
from tests.system.durability.chaos.hooks import HOOKS

VIOLATIONS = (
    "agent versions lost or repeated",
    "runs with an outdated agent",
    "steps with the wrong agent",
    "hand-offs lost or repeated",
)
_PARTNERS = {"front": "back", "back": "front", "sales": "service", "service": "sales"}
_PROMPT = re.compile(r"Agent (\w+), version (\d+)\.")


def signature(request):
    found = _PROMPT.search(request.system)
    return f" {found[0]}" if found else ""


def partner_of(request):
    return _PARTNERS[_PROMPT.search(request.system)[1]]


def _prompt(name, version):
    return f"Agent {name}, version {version}."


class Publisher:
    def __init__(self, backend, rng):
        self._backend, self._chance = backend, rng
        self.versions = dict.fromkeys(_PARTNERS, 0)
        """The newest acknowledged version of each agent."""
        self.counts = Counter()

    async def put_all(self):
        for name in _PARTNERS:
            await self._put(name)

    async def publish(self):
        while True:
            await self._put(self._chance.choice(list(_PARTNERS)))
            self.counts["agent versions put"] += 1
            await asyncio.sleep(self._chance.uniform(0, 0.6))

    async def _put(self, name):
        version = self.versions[name] + 1
        # `back` has no hooks. A session that `front` hands to it must keep those of `front`.
        fields = {"handoffs": [_PARTNERS[name]], "hooks": HOOKS if name == "front" else {}}
        stored = await self._backend.call("agent.put", name=name, system_prompt=_prompt(name, version), **fields)
        self.counts["agent versions lost or repeated"] += stored["version"] != version
        self.versions[name] = version

    async def audit(self, counts):
        for name, newest in self.versions.items():
            for version in range(1, newest + 1):
                stored = await self._backend.call("agent.get", name=name, version=version)
                counts["agent versions lost or repeated"] += stored["system_prompt"] != _prompt(name, version)


def audit(user, stored, counts):
    """Follows the session's agent through the log. Only a hand-off may change it, and a run keeps its version."""
    texts = {message["message_id"]: message["text"] for message in stored.messages}
    agent, version = user.agent, None
    for event in stored.log:
        kind, payload = event["event_type"], event["payload"]
        if kind == "run.started":
            counts["hand-offs lost or repeated"] += payload["agent"] != agent
            agent, version = payload["agent"], payload["agent_version"]
        elif is_hand_off(event):
            agent, version = _PARTNERS[agent], None
        elif kind == "model.step":
            found = _PROMPT.search(texts[payload["message_id"]])
            version = version or int(found[2])
            counts["steps of agents"] += 1
            counts["steps with the wrong agent"] += found[0] != _prompt(agent, version)
            counts["runs with an outdated agent"] += version < user.min_versions.get(event["run_id"], {}).get(agent, 0)
