"""What counts as a web address, and as one origin."""

import httpx

from wakeon.adapters.allowlist import host_name


def web_url(given: str | httpx.URL) -> httpx.URL | None:
    """httpx alone also accepts other schemes, any text as a host and any number as a port."""
    try:
        url = httpx.URL(given)
        host_name(url.host)
    except (httpx.InvalidURL, ValueError):
        return None
    has_valid_port = url.port is None or 0 < url.port < 65_536
    return url if url.scheme in ("http", "https") and has_valid_port else None


def same_origin(one: str | httpx.URL, other: str | httpx.URL) -> bool:
    first, second = httpx.URL(one), httpx.URL(other)
    return (first.scheme, first.netloc) == (second.scheme, second.netloc)
