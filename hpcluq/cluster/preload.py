"""Imported by the fork server, which thus does once what every worker would do as it starts."""

import asyncio
import socket

from distributed.versions import get_versions
from tornado.iostream import SSLIOStream


async def _first_stream() -> None:
    """A process's first TLS stream reads all the system's certificates, though we trust none of them."""
    SSLIOStream(socket.socket()).close()


asyncio.run(_first_stream())
get_versions()
