"""The main text of a web page, fetched with no credentials and no cookies."""

import asyncio
import bisect
import json
import ssl
import subprocess
import sys

import httpx2

from sealrun_server import outbound
from sealrun_server.catalog.templates import as_text
from sealrun_server.connectors.functions import main_text
from sealrun_server.connectors.outcome import Outcome
from sealrun_shared import limits
from sealrun_shared.errors import Invalid, TooLarge
from sealrun_shared.text import cut, quoted

PAGE_BYTES = 2 * limits.MIB
_READERS_AT_ONCE = 2
_READING_SECONDS = 20
_TITLE_CHARACTERS = 300
_URL_CHARACTERS = 2000
_HTML = ("text/html", "application/xhtml+xml", "")
_ACCEPT = {"Accept": "text/html, application/xhtml+xml, text/*;q=0.9, */*;q=0.1"}


class WebFetch:
    def __init__(
        self,
        reach: outbound.Reach,
        resolver: outbound.Resolver | None = None,
        verify: ssl.SSLContext | None = None,
    ) -> None:
        self._reach, self._resolver, self._verify = reach, resolver, verify
        self._readers = asyncio.Semaphore(_READERS_AT_ONCE)

    async def fetch(self, url: str, max_characters: int, seconds: float) -> Outcome:
        address = _address(url)
        try:
            async with (
                asyncio.timeout(seconds),
                outbound.client(
                    self._reach,
                    seconds=seconds,
                    most_bytes=PAGE_BYTES,
                    resolver=self._resolver,
                    verify=self._verify,
                ) as http,
                http.stream("GET", address, headers=_ACCEPT, follow_redirects=True) as response,
            ):
                return await self._read(response, max_characters)
        except (TimeoutError, httpx2.TimeoutException, subprocess.TimeoutExpired):
            return Outcome("timed_out", message="The page took too long to fetch or to read. Try another.")
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            return Outcome(
                "failed", stderr=str(error), message="The page could not be fetched. Check the address."
            )
        except subprocess.CalledProcessError:
            return Outcome("failed", message="The page could not be read as text. Try another.")

    async def _read(self, response: httpx2.Response, max_characters: int) -> Outcome:
        if not response.is_success:
            return Outcome(
                "failed", message=f"The site answered with HTTP {response.status_code}. Check the address."
            )
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if not (
            kind in _HTML or kind.startswith("text/") or kind.endswith(("/json", "+json", "/xml", "+xml"))
        ):
            return Outcome(
                "failed", stderr=quoted(kind), message="It is not a web page or text, so it was not read."
            )
        content, is_cut = bytearray(), False
        try:
            async for piece in response.aiter_bytes():
                content += piece
        except TooLarge:
            is_cut = True
        charset = response.encoding if response.charset_encoding else None
        title, text = await self._main_text(
            bytes(content), "html" if kind in _HTML else "text", charset or ""
        )
        page = {"url": str(response.url)[:_URL_CHARACTERS], "title": cut(title, _TITLE_CHARACTERS)}
        shown = cut(text, max_characters)
        if max_characters <= limits.MCP_OUTPUT_CHARACTERS:
            shown = _fitting(page, shown)
        is_cut = is_cut or len(shown) < len(text)
        return Outcome("succeeded", page | {"truncated": is_cut, "text": shown}, truncated=is_cut)

    async def _main_text(self, content: bytes, kind: str, charset: str) -> list[str]:
        await self._readers.acquire()
        command = [sys.executable, "-P", "-m", main_text.__name__, kind, charset]
        reader = asyncio.create_task(
            asyncio.to_thread(
                subprocess.run,
                command,
                input=content,
                capture_output=True,
                check=True,
                timeout=_READING_SECONDS,
            )
        )
        # A reader keeps its place until it has ended, even where its caller has given up.
        reader.add_done_callback(lambda _: self._readers.release())
        title_and_text: list[str] = json.loads((await asyncio.shield(reader)).stdout)
        return title_and_text


def _fitting(page: dict[str, str], text: str) -> str:
    """As much as leaves the whole output within one MCP result. A longer one would arrive as cut JSON."""

    def size(length: int) -> int:
        return len(as_text(page | {"truncated": False, "text": text[:length]}))

    return text[: bisect.bisect_right(range(1, len(text) + 1), limits.MCP_OUTPUT_CHARACTERS, key=size)]


def _address(given: str) -> httpx2.URL:
    text = given.strip()
    try:
        url = httpx2.URL(text if "://" in text else f"https://{text}")
    except (httpx2.InvalidURL, UnicodeError):
        raise Invalid("'url' is not a web address. Write it like https://example.com/page.") from None
    if url.userinfo:
        raise Invalid("web_fetch sends no credentials. Remove the name and password from 'url'.")
    return url
