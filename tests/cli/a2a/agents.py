"""The commands as processes, and the official client."""

import asyncio
import re
import select
import signal
import subprocess
import uuid

from a2a.types import Message, Part, Role, SendMessageRequest, TaskState

from agentkernel_server.testing import Call, Reply
from tests.harness.kernel import COMMAND, clean_environment


class Process:
    """`agentkernel a2a ...`, which is ready once it has printed a line."""

    def __init__(self, folder, *arguments, env=None):
        self.log_path = folder / f"a2a-{uuid.uuid4().hex}.log"
        self.arguments, self.env = list(map(str, arguments)), env or {}

    @property
    def log(self):
        return self.log_path.read_text()

    def launch(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "a2a", *self.arguments],
                env=clean_environment(**self.env),
                stdout=subprocess.PIPE,
                stderr=log,
            )
        output = self.process.stdout
        self.line = output.readline().decode() if select.select([output], [], [], 90)[0] else ""
        if not self.line:
            self.end(signal.SIGKILL)
            raise AssertionError(f"It did not start:\n{self.log}")
        return self

    def end(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self.process.stdout.close()

    async def start(self):
        return await asyncio.to_thread(self.launch)

    async def kill(self):
        await asyncio.to_thread(self.end, signal.SIGKILL)


class Gateway(Process):
    """A restart keeps the port."""

    def __init__(self, folder, kernel, config="", *flags):
        super().__init__(folder, "serve", "--addr", "127.0.0.1:0", "--url", kernel.url, *flags)
        self.config_path = self.log_path.with_suffix(".toml")
        if config:
            self.config_path.write_text(config)
            self.arguments += ["--config", str(self.config_path)]

    def launch(self):
        self.url, self.arguments[2] = re.search(r"http://([^/]+)/", super().launch().line).group(0, 1)
        return self


def request(*parts, configuration=None, **fields):
    parts = [Part(text=each) if isinstance(each, str) else each for each in parts]
    message = Message(**{"message_id": uuid.uuid4().hex, "role": Role.ROLE_USER, "parts": parts} | fields)
    return SendMessageRequest(message=message, configuration=configuration)


async def events(client, sent):
    return [each async for each in client.send_message(sent)]


async def send(client, *parts, **fields):
    """For a client that does not stream."""
    [only] = await events(client, request(*parts, **fields))
    return only.task


async def begin(client, *parts, push=None, **fields):
    configuration = {"return_immediately": True, "task_push_notification_config": push}
    return await send(client, *parts, configuration=configuration, **fields)


def state(task):
    return TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def answer(task):
    return "".join(part.text for artifact in task.artifacts for part in artifact.parts)


def said(task):
    return task.status.message.parts[0].text


def asking(question):
    return Reply(calls=[Call("ask_caller", {"question": question})])
