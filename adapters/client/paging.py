"""Read a list to its end, or not at all."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from wakeon.adapters.client.reply import Reply
from wakeon.adapters.contract import CouldNotLook

Cursor = TypeVar("Cursor")

MAX_PAGES = 100
MAX_LIST_BYTES = 200_000_000


async def every_page(
    fetch: Callable[[Cursor | None], Awaitable[Reply]],
    following: Callable[[Reply], Cursor | None],
    max_pages: int = MAX_PAGES,
) -> list[Reply]:
    """`fetch` is given None for the first page, and `following` gives None after the last."""
    replies = [(await fetch(None)).ok()]
    host = replies[0].url.host
    followed: list[Cursor] = []
    while (cursor := following(replies[-1])) is not None:
        if len(replies) >= max_pages:
            raise CouldNotLook(f"the list at {host} has more than {max_pages} pages")
        if cursor in followed:
            raise CouldNotLook(f"the pages at {host} link in a circle")
        if sum(len(reply.body) for reply in replies) > MAX_LIST_BYTES:
            raise CouldNotLook(f"the list at {host} has over {MAX_LIST_BYTES:,} bytes")
        followed.append(cursor)
        replies.append((await fetch(cursor)).ok())
    return replies
