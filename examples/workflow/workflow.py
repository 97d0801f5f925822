"""A workflow over a local and a remote agent. Kill it at any moment, run it again, and it repeats no step."""

import argparse
import asyncio
import sys
import uuid
from collections.abc import Awaitable, Callable

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import GetTaskRequest, Message, Part, Role, SendMessageRequest, TaskState
from a2a.utils.errors import A2AError

from agentkernel_client import Client, KernelError, connect

RUNNING = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)


class StepFailed(Exception):
    """The attempt has ended with no answer. After any other error, the attempt may still be running."""


class Job:
    def __init__(self, kernel: Client, name: str, reviewer_url: str) -> None:
        self.kernel, self.reviewer_url = kernel, reviewer_url
        self.state = kernel.session(f"workflow-{name}")

    async def run(self, topic: str) -> str:
        if (first_topic := await self.keep("topic", topic)) != topic:
            sys.exit(f"This job has the topic {first_topic!r}; give that topic, or a new job name.")
        draft = await self.step("draft", self.writer, f"Announce this in two sentences: {topic}")
        title, review = await asyncio.gather(
            self.step("title", self.writer, f"Write a title for this text:\n{draft}"),
            self.step("review", self.reviewer, f"Review this text:\n{draft}"),
        )
        final = await self.step("final", self.writer, f"Rewrite this text:\n{draft}\n\nFollow this advice:\n{review}")
        return f"{title}\n\n{final}"

    async def step(self, name: str, agent: Callable[[str, str], Awaitable[str]], prompt: str) -> str:
        result: str | None = (await self.state.store_get(key=f"{name}/result"))["value"]
        if result is None:
            # The id is stored before anything is sent, so the next process finds this attempt and starts no other.
            attempt = await self.keep(f"{name}/attempt", str(uuid.uuid4()))
            try:
                result = await self.keep(f"{name}/result", await agent(attempt, prompt))
            except StepFailed as error:
                await self.state.store_delete(key=f"{name}/attempt")
                raise StepFailed(f"The step {name} failed: {error}") from None
        print(f"{name}: done", file=sys.stderr)
        return result

    async def keep(self, key: str, value: str) -> str:
        """Stores the value unless the key has one already. Returns the stored value."""
        try:
            await self.state.store_set(key=key, value=value, expected_version="")
        except KernelError as error:
            if error.code != "conflict":
                raise
            return str((await self.state.store_get(key=key))["value"])
        return value

    async def writer(self, attempt: str, prompt: str) -> str:
        # Each step has its own session, because a session runs one message at a time.
        session = self.kernel.session(f"{self.state.id}-{attempt}", agent="writer")
        try:
            result = await session.send(prompt, idempotency_key=attempt)
        except KernelError as error:
            if error.payload.get("status") == "failed":
                raise StepFailed(error) from None
            raise
        if result.status != "completed" or result.stop_reason in ("refusal", "max_tokens"):
            raise StepFailed(f"the run is {result.status}, with the stop reason {result.stop_reason}")
        return result.content

    async def reviewer(self, attempt: str, prompt: str) -> str:
        async with httpx.AsyncClient(timeout=60) as http:
            agent = await create_client(self.reviewer_url, ClientConfig(httpx_client=http, streaming=False))
            task_id = (await self.state.store_get(key=f"task/{attempt}"))["value"]
            if task_id is None:
                message = Message(message_id=attempt, role=Role.ROLE_USER, parts=[Part(text=prompt)])
                request = SendMessageRequest(message=message, configuration={"return_immediately": True})
                [response] = [each async for each in agent.send_message(request)]
                if response.HasField("message"):  # An agent may answer at once, with no task.
                    return "".join(part.text for part in response.message.parts)
                task_id = await self.keep(f"task/{attempt}", response.task.id)
            task = await agent.get_task(GetTaskRequest(id=task_id))
            while task.status.state in RUNNING:
                await asyncio.sleep(0.2)
                task = await agent.get_task(GetTaskRequest(id=task_id))
        if task.status.state != TaskState.TASK_STATE_COMPLETED:
            reason = "".join(part.text for part in task.status.message.parts)
            raise StepFailed(f"the task ended as {TaskState.Name(task.status.state)}. {reason}")
        return "".join(part.text for artifact in task.artifacts for part in artifact.parts)


def plain(text: str) -> str:
    """An agent's text may hold escape sequences, which a terminal would obey."""
    return "".join(each for each in text if each.isprintable() or each == "\n")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", help="a name for this job; give it again to resume")
    parser.add_argument("topic", help="what to announce")
    parser.add_argument("--reviewer", default="http://127.0.0.1:8080", help="the remote agent's URL")
    arguments = parser.parse_args()
    try:
        async with connect() as kernel:
            print(plain(await Job(kernel, arguments.job, arguments.reviewer).run(arguments.topic)))
    except (StepFailed, KernelError, A2AError) as error:
        sys.exit(f"{plain(str(error))}\nRun the same command again to continue.")


try:
    asyncio.run(main())
except KeyboardInterrupt:
    sys.exit("Interrupted. Run the same command again to continue.")
