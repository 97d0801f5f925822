import asyncio
import os
import secrets
import signal
from functools import partial

import pytest

from tests.harness import clean_environment, eventually
from tests.harness.forks import Forked, command_line, run_in


class Watch:
    """The real command. Its output goes to a file in the watched folder, which must never wake the agent."""

    def __init__(self, folder, arguments):
        self._log = folder / f"watch-{secrets.token_hex(4)}.out"
        self._log.touch()
        # The same stream twice would overwrite itself, so stdout has its own file.
        self.answers = self._log.with_suffix(".answers")
        self.answers.touch()
        program = partial(command_line, ["watch", folder, *arguments])
        self.process = Forked(run_in, program, clean_environment(), folder.parent, os.devnull, self.answers, self._log)
        self._kept = self._log.open()
        self._notes = ""

    @property
    def notes(self):
        self._notes += self._kept.read()
        return self._notes

    async def says(self, text):
        await eventually(lambda: text in self.notes or self.process.poll() is not None)
        assert text in self.notes

    async def ended(self):
        return await asyncio.to_thread(self.process.wait)

    async def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return await self.ended()

    def close(self):
        self.process.kill()
        with self._kept:
            assert "Traceback" not in self.notes, self.notes


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return (tmp_path / "work").resolve()


@pytest.fixture
async def agent(client, model):
    name = f"reviewer-{secrets.token_hex(4)}"
    provider = {"protocol": "openai", "base_url": model.url, "model": "scripted"}
    await client.call("agent.put", name=name, provider=provider, toolsets=["agents"])
    return name


@pytest.fixture
def watch(kernel, folder, agent):
    started = []

    async def watch(*flags, url=kernel.url):
        started.append(Watch(folder, ["--agent", agent, "--url", url, "--debounce", "0.1", *flags]))
        await started[-1].says("Watching")
        return started[-1]

    yield watch
    for each in started:
        each.close()
