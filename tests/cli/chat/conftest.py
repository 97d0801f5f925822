import contextlib

import pytest

import agentkernel_client
from agentkernel_cli.clients.chat.app import Chat
from agentkernel_cli.clients.chat.prompts import ApprovalPrompt, Composer
from agentkernel_cli.clients.tools.options import ToolOptions
from tests.harness import eventually


class User:
    """Reads only what is on the screen."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def draft(self):
        return self.app.query_one(Composer).text

    async def until(self, check):
        try:
            await eventually(check)
        except TimeoutError:
            raise AssertionError(f"The screen stayed as:\n{self.screen}") from None

    async def sees(self, *texts, but_not=None):
        await self.until(lambda: all(text in self.screen for text in texts) and (but_not or "\0") not in self.screen)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    def type(self, text):
        """At once, since the pilot waits for the app to be idle after each key."""
        self.app.query_one(Composer).insert(text)

    async def say(self, text):
        self.type(text)
        await self.press("enter")

    async def decide(self, key):
        await self.until(lambda: self.app.query_one(ApprovalPrompt).is_answerable)
        await self.press(key)


@pytest.fixture
def chat(kernel):
    @contextlib.asynccontextmanager
    async def chat(session, kernel=kernel, retry_for=120, agent=None, **tool_options):
        async with agentkernel_client.connect(kernel.url, retry_for=retry_for) as client:
            handle = agent.session(client, session.id) if agent else client.session(session.id)
            app = Chat(handle, ToolOptions(**tool_options), agent)
            async with app.run_test(size=(100, 40), tooltips=True) as pilot:
                await eventually(lambda: app.controller.is_ready or app.failure)
                yield User(pilot)

    return chat
