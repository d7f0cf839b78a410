"""Fetches a URL from inside a sandbox, so that every hop meets the sandbox's own network policy.

Usage: fetch.py LIMIT_BYTES PORTS URL

PORTS is a JSON object that maps each host port of this sandbox's services to the service's port inside.
Prints {url, status, content_type, text, truncated}, where `text` is null for a binary type.
"""

from __future__ import annotations

import http.client
import json
import os
import re
import sys
from urllib.parse import SplitResult, quote, urljoin, urlsplit

MAX_REDIRECTS = 10
REDIRECTS = {301, 302, 303, 307, 308}
LOOPBACK = {"localhost", "127.0.0.1", "::1", "0.0.0.0"}
TEXT_TYPE = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|javascript|yaml|toml|csv)")


def connect(url: SplitResult, served: dict[str, int]) -> tuple[http.client.HTTPConnection, str]:
    """Returns the connection, and what must precede the path in the request line."""
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("the URL must begin with http:// or https:// and name a host")
    secure = url.scheme == "https"
    port = url.port or (443 if secure else 80)
    kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
    if url.hostname in LOOPBACK:
        own = kind("localhost", served.get(str(port), port))
        try:
            own.connect()
            return own, ""
        except ConnectionRefusedError:
            if str(port) in served:
                raise

    # A loopback port on which nothing listens here is the host's, which only the gateway may open.
    gateway = urlsplit(os.environ["http_proxy"])
    connection = kind(gateway.netloc)
    if not secure:
        return connection, f"http://{url.netloc.rpartition('@')[2]}"
    connection.set_tunnel(url.hostname, port)
    return connection, ""


def get(url: str, served: dict[str, int]) -> http.client.HTTPResponse:
    parts = urlsplit(url)
    connection, origin = connect(parts, served)
    target = (parts.path or "/") + ("?" + parts.query if parts.query else "")
    headers = {"User-Agent": "sandlot", "Accept": "*/*"}
    connection.request("GET", origin + quote(target, safe="%/?:@!$&'()*+,;=[]"), headers=headers)
    return connection.getresponse()


def describe(url: str, response: http.client.HTTPResponse, limit: int) -> dict[str, object]:
    content_type = response.headers.get_content_type()
    body = response.read(limit + 1)
    text = body[:limit].decode(response.headers.get_content_charset("utf-8"), "replace")
    # File servers give this type to any name they do not know, such as app.log.
    is_unlabelled_text = content_type == "application/octet-stream" and "\0" not in text
    return {
        "url": url,
        "status": response.status,
        "content_type": content_type,
        "text": text if is_unlabelled_text or TEXT_TYPE.fullmatch(content_type) else None,
        "truncated": len(body) > limit,
    }


def fetch(url: str, served: dict[str, int], limit: int) -> dict[str, object]:
    try:
        for _ in range(1 + MAX_REDIRECTS):
            with get(url, served) as response:
                location = response.getheader("Location")
                if response.status not in REDIRECTS or not location:
                    return describe(url, response, limit)
            url = urljoin(url, location)
        raise ValueError(f"more than {MAX_REDIRECTS} redirects")
    except (OSError, ValueError, LookupError, http.client.HTTPException) as error:
        sys.exit(f"cannot fetch {url[:200]}: {error}")


if __name__ == "__main__":
    print(json.dumps(fetch(sys.argv[3].strip(), json.loads(sys.argv[2]), int(sys.argv[1]))))
