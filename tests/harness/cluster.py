"""Several real nodes on one Postgres and one Redis."""

import itertools
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agentkernel_server.store.postgres import transfer
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.store.session_files.paths import folder_of
from tests.harness.kernel import Deployment, Kernel, run_aside
from tests.harness.services import query

# Keeps a slow node from being evicted. Tests call `expire` instead of waiting, or set a shorter lease.
LONG_LEASE = ("--lease-seconds", 600)
_JOINED = "joined the cluster"


class Cluster(Deployment):
    """Has the interface of `Kernel`. Connections go to the nodes in rotation, and `kill` kills every node."""

    def __init__(self, folder, services, *flags, size=2, node=Kernel, database_url=None, **options):
        postgres, redis = services
        self.database_url = database_url or postgres.new_database()
        self.data_dir = Path(folder) / "data"
        flags = ("--database-url", self.database_url, "--redis-url", redis.url, *LONG_LEASE, *flags)
        # A flag that is given again replaces the earlier one.
        flags = list(itertools.chain(*dict(zip(flags[::2], flags[1::2], strict=True)).items()))
        self.nodes = [node(Path(folder) / f"node{number}", *flags, **options) for number in range(size)]
        self._rotation = itertools.cycle(self.nodes)
        self._exports = (Path(folder) / f"export{number}" for number in itertools.count())

    @property
    def url(self):
        return next(self._rotation).url

    @property
    def http_url(self):
        return next(self._rotation).http_url

    @property
    def log(self):
        return "".join(node.log for node in self.nodes if node.process is not None)

    @property
    def where(self):
        return "--database-url", self.database_url

    def folder(self, session_id, tenant="default"):
        """Exports the session and returns the exported folder, since a cluster keeps no session files."""
        export = next(self._exports)
        known = query(
            self.database_url,
            "SELECT session_id FROM sessions WHERE (tenant, session_id) = ($1, $2)",
            tenant,
            session_id,
        )
        if known:
            run_aside(transfer.export(self.database_url, export, tenant, [session_id]))
        return export / folder_of(SessionRef(tenant, session_id))

    def node_id(self, node):
        return json.loads([line for line in node.log.splitlines() if _JOINED in line][-1])["node_id"]

    def host_of(self, session_id, tenant="default"):
        """Returns the node that holds the session's lease, or None."""
        lease = query(
            self.database_url, "SELECT node_id FROM leases WHERE tree = $1", SessionRef(tenant, session_id).tree
        )
        return next((node for node in self.nodes if lease == [(self.node_id(node),)]), None)

    def expire(self, *nodes):
        """Evicts dead nodes now, as the live nodes would after `lease_seconds`."""
        query(self.database_url, "DELETE FROM nodes WHERE node_id = ANY($1)", list(map(self.node_id, nodes)))

    def launch(self):
        """Starts the nodes that are not running."""
        stopped = [node for node in self.nodes if node.process is None or node.process.poll() is not None]
        if dead := [node for node in stopped if node.process is not None]:
            self.expire(*dead)
        for node in stopped:
            self.launch_node(node)
        return self

    def launch_node(self, node):
        joins = node.log.count(_JOINED) if node.process else 0
        node.launch()
        # The log is written asynchronously, so an early kill would lose the line with the node's id.
        deadline = time.monotonic() + 60
        while node.log.count(_JOINED) == joins:
            assert time.monotonic() < deadline, node.log
            time.sleep(0.01)

    def end(self, number=signal.SIGTERM):
        started = [node for node in self.nodes if node.process is not None]
        with ThreadPoolExecutor() as threads:
            return max(threads.map(lambda node: node.end(number), started), key=abs, default=0)

    async def kill(self):
        for node in self.nodes:
            if node.process is not None:
                node.process.kill()
        await super().kill()
