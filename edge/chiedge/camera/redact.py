"""Naming a source or a broker without giving away its password."""

import re


def redact(address: str) -> str:
    """The scheme, host and port of a URL. Anything that may be a mistyped URL is hidden whole.

    The path and the query go too, as many cameras take their password there.
    """
    url = re.match(r"([A-Za-z][\w+.-]*://)([^/?#]*)(.*)", address, re.DOTALL)
    if not url:
        return "***" if re.search(r":/|:.*@|[?=]", address, re.DOTALL) else address
    scheme, authority, rest = url.groups()
    host = authority.rpartition("@")[2]
    # With a later @, the password holds a raw / ? or #, and "host" is a part of it.
    if "@" in rest or not re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?", host):
        host = "***"
    return scheme + host
