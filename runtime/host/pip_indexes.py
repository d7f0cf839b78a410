"""Runs on the host: prints the indexes that its pip would use, for the gateway."""

from __future__ import annotations

import base64
import importlib
import json
import netrc
import os
from urllib.parse import urlsplit


def authorization(url: str) -> str | None:
    try:
        entry = netrc.netrc(os.environ.get("NETRC")).authenticators(urlsplit(url).hostname or "")
    except (OSError, netrc.NetrcParseError):
        return None
    if not entry:
        return None
    return "Basic " + base64.b64encode(f"{entry[0]}:{entry[2]}".encode()).decode()


def main() -> None:
    # `pip config` shows neither the defaults nor which setting wins, so pip's own parser is asked.
    known = importlib.import_module("pip._internal.cli.cmdoptions")
    parser = importlib.import_module("pip._internal.cli.parser").ConfigOptionParser(
        name="install", add_help_option=False
    )
    for option in (known.index_url, known.extra_index_url, known.no_index, known.cert):
        parser.add_option(option())
    options, _ = parser.parse_args([])
    urls = [] if options.no_index else [options.index_url, *options.extra_index_urls]
    bundles = map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"))
    indexes = [{"url": url, "authorization": authorization(url)} for url in urls]
    print(json.dumps({"indexes": indexes, "ca_file": options.cert or next(filter(None, bundles), None)}))


main()
