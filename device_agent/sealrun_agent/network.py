"""Single requests to the server, and what to tell a person when it cannot be reached."""

import asyncio
import contextlib
import dataclasses
import email.utils
import ssl
import time
from http import HTTPStatus

from sealrun_agent.http_client import Connection, ProxyRefused, ProxyUnreachable, Response
from sealrun_agent.identity import Identity
from sealrun_agent.route import Route
from sealrun_shared import messages
from sealrun_shared.errors import SealrunError
from sealrun_shared.text import visible

_PATIENCE_SECONDS = 30
# "Not valid yet" and "expired", as OpenSSL, Windows and macOS number them.
_OUT_OF_DATE = {9, 10, 0x800B0101, -67819, -67818}


class Unreachable(SealrunError):
    code = "unreachable"


def post(route: Route, path: str, body: bytes = b"") -> Response:
    async def once() -> Response:
        with contextlib.closing(Connection(route)) as connection:
            return await connection.post(path, body, patience=_PATIENCE_SECONDS)

    return asyncio.run(once())


def clock_skew(identity: Identity) -> float:
    """Seconds that this device's clock is ahead of the server's, give or take two. Not for a running loop.

    Only for showing to a person: where a wrong clock fails the certificate, the answer is unauthenticated.
    """
    route = Route.of(identity)
    try:
        try:
            response = post(route, messages.CLOCK_PATH)
        except ssl.SSLCertVerificationError as error:
            if not _is_out_of_date(error):
                raise
            # The request says nothing about this device.
            unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
            response = post(dataclasses.replace(route, tls=unchecked), messages.CLOCK_PATH)
    except OSError as error:
        raise Unreachable(unreachable(route.url, error)) from error
    date = email.utils.parsedate_tz(response.headers.get(b"date", b"").decode("latin-1"))
    with contextlib.suppress(ValueError, OverflowError):
        if date:
            return time.time() - email.utils.mktime_tz(date)
    raise Unreachable(f"{route.url} did not tell the time. Check that no proxy removes the Date header.")


def unreachable(url: str, cause: Exception) -> str:
    what = str(cause)[:300] or ("no answer in time" if isinstance(cause, TimeoutError) else repr(cause))
    return visible(f"No connection to {url}: {what}. {_remedy(cause)}")


def _remedy(cause: Exception) -> str:
    match cause:
        case ssl.SSLCertVerificationError() if _is_out_of_date(cause):
            return (
                f"This device's clock is the likely cause: it says {time.strftime('%Y-%m-%d %H:%M %z')}. "
                "If that is right, renew the server's certificate."
            )
        case ssl.SSLCertVerificationError():
            return "If a proxy inspects TLS here, give its authority to `sealrun-agent enroll` as --ca-file."
        case ProxyRefused(status=HTTPStatus.PROXY_AUTHENTICATION_REQUIRED):
            return (
                "It wants a user name and password that it accepts, by Basic authentication: give "
                "`sealrun-agent enroll` the option --proxy http://USER:PASSWORD@HOST:PORT, "
                "or that address in a --proxy-file."
            )
        case ProxyRefused():
            return "Check that the server is running, and that the proxy allows CONNECT to its host and port."
        case ProxyUnreachable():
            return "Check the proxy's address, and that it is running."
    return "Check that the server is running and that this device can reach it."


def _is_out_of_date(error: ssl.SSLCertVerificationError) -> bool:
    return getattr(error, "verify_code", None) in _OUT_OF_DATE
