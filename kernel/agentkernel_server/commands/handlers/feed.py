"""Following what happens in all of a tenant's sessions."""

import asyncio
import time

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.feed import FeedQuery
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing, position_of
from agentkernel_server.commands.request import Request
from agentkernel_server.store.background import feed
from agentkernel_server.util.tasks import wait_at_most

_MAX_PAGE = 1000
_MAX_WAIT_SECONDS = 60
# How often a waiting command looks for other nodes' items, and for whether its client has gone.
_LOOK_SECONDS = 0.25


@handles("feed.pull")
async def pull(request: Request, params: FeedQuery) -> Json | None:
    services, tenant = request.services, request.client.tenant
    after = None
    if params.cursor == "now":
        after = await feed.last_position(services.database, tenant)
    elif params.cursor is not None:
        after = position_of(request, params.cursor)

    async def read(after: int | None) -> Json:
        items, last, has_more = await feed.page(services.database, tenant, after, min(params.limit, _MAX_PAGE))
        listing = Listing(request).extend(items)
        cursor = items[len(listing.items) - 1]["cursor"] if listing.has_more else str(last)
        return {"items": listing.items, "next_cursor": cursor, "has_more": has_more or listing.has_more}

    async def wait(page: Json, change: asyncio.Event) -> Json:
        deadline = time.monotonic() + min(params.wait_ms / 1000, _MAX_WAIT_SECONDS)
        while not page["items"] and request.client.connected and (seconds := deadline - time.monotonic()) > 0:
            if not page["has_more"]:
                await wait_at_most(min(seconds, _LOOK_SECONDS), change.wait())
            if change.is_set() or page["has_more"] or services.settings.database_url:
                change = services.feed_changes.next(tenant)
                page = await read(int(page["next_cursor"]))
        return page

    change = services.feed_changes.next(tenant)
    page = await read(after)
    if page["items"] or not params.wait_ms:
        return page
    request.respond_later(wait(page, change))
    return None
