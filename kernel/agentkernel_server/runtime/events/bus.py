"""Sends each session's events to the clients that follow it. All events are published here."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Literal, Protocol

from agentkernel_protocol.base import ClientRole
from agentkernel_server.core.state.tool import ApprovalPolicy, Tool
from agentkernel_server.model.users import User
from agentkernel_server.store.event_codec import SharedFrame, as_observed, weight_of
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.store.tokens import Grant

Registration = Literal["subscription", "run", "pool", "call", "hook"]
"""How a connection is attached to a session: it subscribes, follows a run, serves a tool, or holds a call. A hook
belongs to no session."""


class EventSink(Protocol):
    is_open: bool

    def push(self, frame: bytes) -> None: ...

    def push_shared(self, frame: SharedFrame) -> None: ...

    def room_for_calls(self) -> int:
        """Returns how many more bytes of requests the client may be sent before it has to read. May be negative."""

    def charge(self, size: int) -> None:
        """Counts bytes that wait elsewhere for this client, or with a negative size stops counting them."""

    def overflow(self) -> None:
        """Closes the connection, and tells the client to subscribe again."""


class Client:
    """A client's connection, as the runtime sees it."""

    def __init__(
        self,
        connection_id: str,
        tenant: str,
        role: ClientRole,
        sink: EventSink,
        user: User | None = None,
        *,
        is_http: bool = False,
    ) -> None:
        self.connection_id = connection_id
        self.tenant = tenant
        self.role = role
        self.sink = sink
        self.user = user
        self.is_http = is_http
        self.may_run_tools = role in ("client", "admin") and not is_http
        self.grant: Grant | None = None
        """Set on the node that the client is connected to."""
        self.connected = True
        self.held_bytes = 0
        """The size of the live events that wait behind its replays."""
        self.following: dict[str, Subscriber] = {}
        self.subscriptions: dict[str, None] = {}
        self.policies: dict[tuple[str, str, str], ApprovalPolicy] = {}
        """The approval policy that the client registered, for each tool that it serves."""
        self.on_registration: Callable[[str, Registration, str, Tool | int | None], None] = _ignore
        """Called with the session, kind, name and value of each registration. The value is `None` when it ends."""
        self.wait_for_commands: Callable[[str], Awaitable[None]] | None = None
        """Waits until the client's commands for a session that have arrived by now have asked for its lock."""


def _push(sink: EventSink, frame: bytes | SharedFrame) -> None:
    if isinstance(frame, bytes):
        sink.push(frame)
    else:
        sink.push_shared(frame)


def _ignore(*_: object) -> None:
    pass


class Subscriber:
    """One connection's interest in one session."""

    __slots__ = ("backlog", "client", "observes", "push", "replays", "runs")

    def __init__(self, client: Client) -> None:
        self.client = client
        self.push: Callable[[bytes], None] = client.sink.push
        self.observes = False
        self.runs: dict[str, bool] = {}
        """The unfinished runs that the client follows, and whether it started each one or only steers it."""
        self.backlog: list[bytes | SharedFrame] = []
        self.replays = 0

    def hold(self) -> None:
        """Holds live frames back until a replay has caught up with them."""
        self.replays += 1
        self.push = self._keep

    def release(self) -> None:
        self.replays -= 1
        if self.replays == 0:
            sink = self.client.sink
            self.push = sink.push
            for frame in self.take_backlog():
                _push(sink, frame)

    def take_backlog(self) -> list[bytes | SharedFrame]:
        backlog, self.backlog = self.backlog, []
        if backlog:
            self.client.held_bytes -= sum(map(len, backlog))
            self.client.sink.charge(-sum(map(weight_of, backlog)))
        return backlog

    def push_any(self, frame: bytes | SharedFrame) -> None:
        if self.replays:
            self._keep(frame)
        else:
            _push(self.client.sink, frame)

    def _keep(self, frame: bytes | SharedFrame) -> None:
        self.backlog.append(frame)
        self.client.held_bytes += len(frame)
        self.client.sink.charge(weight_of(frame))


class EventBus:
    def __init__(self) -> None:
        self._subscribers: dict[SessionRef, list[Subscriber]] = {}

    def subscribers(self, address: SessionRef) -> Iterable[Subscriber]:
        return self._subscribers.get(address, ())

    def publish(self, address: SessionRef, frame: bytes) -> None:
        for subscriber in self._subscribers.get(address, ()):
            subscriber.push(frame)

    def close_users_of_other_accounts(self, address: SessionRef, account: str) -> None:
        """A user may have subscribed before the session existed, or before it had this account."""
        for subscriber in self._subscribers.get(address, ()):
            if (user := subscriber.client.user) and not user.may_use_account(account):
                subscriber.client.sink.overflow()

    def publish_with_executor(
        self, address: SessionRef, frame: bytes | SharedFrame, executors: Collection[Client]
    ) -> None:
        """Executors get the frame whether or not they follow the session. Other clients get a request as observed."""
        observed = as_observed(frame) if isinstance(frame, bytes) else frame.as_observed()
        for subscriber in self.subscribers(address):
            subscriber.push_any(frame if subscriber.client in executors else observed)
        for executor in executors:
            if address.session_id not in executor.following:
                _push(executor.sink, frame)

    def follow_run(self, client: Client, address: SessionRef, run_id: str, *, started: bool) -> None:
        if client.connected:
            runs = self._subscriber(client, address).runs
            runs[run_id] = started or runs.get(run_id, False)
            client.on_registration(address.session_id, "run", run_id, runs[run_id])

    def run_ended(self, address: SessionRef, run_id: str) -> None:
        for subscriber in list(self.subscribers(address)):
            self.run_ended_for(subscriber.client, address, run_id)

    def run_ended_for(self, client: Client, address: SessionRef, run_id: str) -> None:
        if (subscriber := client.following.get(address.session_id)) and subscriber.runs.pop(run_id, None) is not None:
            client.on_registration(address.session_id, "run", run_id, None)
            self._drop_if_idle(subscriber, address)

    def subscribe(self, client: Client, address: SessionRef, *, observe: bool) -> None:
        client.subscriptions[address.session_id] = None
        self._subscriber(client, address).observes = observe
        client.on_registration(address.session_id, "subscription", "", observe)

    def hold(self, client: Client, address: SessionRef) -> None:
        """Holds back the session's events for the client until `release`."""
        self._subscriber(client, address).hold()

    def release(self, client: Client, address: SessionRef) -> None:
        if (subscriber := client.following.get(address.session_id)) and subscriber.replays:
            subscriber.release()
            self._drop_if_idle(subscriber, address)

    def unsubscribe(self, client: Client, address: SessionRef) -> None:
        del client.subscriptions[address.session_id]
        subscriber = client.following[address.session_id]
        subscriber.observes = False
        client.on_registration(address.session_id, "subscription", "", None)
        self._drop_if_idle(subscriber, address)

    def forget(self, client: Client, address: SessionRef) -> list[bytes | SharedFrame]:
        """For a session that has moved to another node. Returns the frames that were held back and never sent."""
        client.subscriptions.pop(address.session_id, None)
        if (subscriber := client.following.get(address.session_id)) is None:
            return []
        self._drop(subscriber, address)
        return subscriber.take_backlog()

    def disconnect(self, client: Client) -> None:
        client.subscriptions.clear()
        for session_id, subscriber in list(client.following.items()):
            self._drop(subscriber, SessionRef(client.tenant, session_id))

    def _subscriber(self, client: Client, address: SessionRef) -> Subscriber:
        subscriber = client.following.get(address.session_id)
        if subscriber is None:
            subscriber = client.following[address.session_id] = Subscriber(client)
            self._subscribers.setdefault(address, []).append(subscriber)
        return subscriber

    def _drop_if_idle(self, subscriber: Subscriber, address: SessionRef) -> None:
        if not (subscriber.runs or subscriber.replays or address.session_id in subscriber.client.subscriptions):
            self._drop(subscriber, address)

    def _drop(self, subscriber: Subscriber, address: SessionRef) -> None:
        del subscriber.client.following[address.session_id]
        self._subscribers[address].remove(subscriber)
        if not self._subscribers[address]:
            del self._subscribers[address]
