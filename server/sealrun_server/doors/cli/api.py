"""The CLI's connection to the REST API."""

import functools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlsplit

from sealrun_server.doors.cli.access import logins
from sealrun_server.home.folder import Folder
from sealrun_server.home.settings_file import read_settings_file
from sealrun_shared.errors import Invalid, NotFound, SealrunError, Unauthenticated
from sealrun_shared.invite import check_server_url, is_loopback

if TYPE_CHECKING:
    import httpx2

_TIMEOUT_SECONDS = 300
_BULK_TOOLS = 200


class Unreachable(SealrunError):
    code = "unreachable"


def client_options(url: str, token: str, authority: Path | None) -> dict[str, Any]:
    """For an HTTP client of the server at that checked URL."""
    # Imported here, so that `sealrun --help` does not pay for it.
    import ssl

    import httpx2

    try:
        verify = ssl.create_default_context(cafile=authority) if authority else url.startswith("https:")
    except OSError as error:
        raise Invalid(f"Cannot read certificates from {authority} ({error}). Name a PEM file.") from error
    bearer = f"Bearer {quote(token.strip(), errors='replace')}".strip()
    return {
        "headers": {"Authorization": bearer, "Content-Type": "application/json"},
        "verify": verify,
        "trust_env": not is_loopback(urlsplit(url).hostname or ""),
        "timeout": httpx2.Timeout(_TIMEOUT_SECONDS, connect=10),
    }


class Api:
    def __init__(self, url: str, token: str, authority: Path | None = None, *, root: str = "/api/v1") -> None:
        import httpx2

        self.url = check_server_url(url)
        self._client = httpx2.Client(base_url=self.url + root, **client_options(self.url, token, authority))
        self._if_refused: str | None = None

    @classmethod
    def of_login(cls, login: logins.Login) -> Self:
        made = cls(login.url, login.token(), login.authority)
        made._if_refused = f"Your login has expired or was revoked. Run `{login.command}` again."
        return made

    @classmethod
    def of_folder(cls, folder: Folder, token: str | None = None) -> Self:
        url, authority = _server_in(folder)
        return cls(url, token or folder.admin_token.read_text(), authority)

    def get(self, *path: str, **query: Any) -> Any:
        return self.request("GET", *path, query=query)

    def post(self, *path: str, **body: Any) -> Any:
        return self.request("POST", *path, body=body)

    def put(self, *path: str, **body: Any) -> Any:
        return self.request("PUT", *path, body=body)

    def patch(self, *path: str, **body: Any) -> Any:
        return self.request("PATCH", *path, body=body)

    def in_bulk(self, action: str, tools: list[dict[str, Any]], **fields: Any) -> list[dict[str, Any]]:
        """The outcome for each of any number of tools."""
        batches = (tools[start : start + _BULK_TOOLS] for start in range(0, len(tools), _BULK_TOOLS))
        return [row for batch in batches for row in self.post("bulk", action, tools=batch, **fields)]

    def request(self, method: str, *path: str, query: dict[str, Any] | None = None, body: Any = None) -> Any:
        with self._answer(method, path, query or {}, body) as response:
            return json.loads(response.read())

    def stream(self, *path: str, **query: Any) -> Iterator[bytes]:
        """A long answer, piece by piece. One that is cut short raises Unreachable."""
        with self._answer("GET", path, query, None) as response:
            yield from response.iter_bytes()

    @contextmanager
    def _answer(
        self, method: str, path: tuple[str, ...], query: dict[str, Any], body: Any
    ) -> Iterator["httpx2.Response"]:
        import httpx2

        if bad := [part for part in path if not part.strip(". ") or "/" in part]:
            raise Invalid(f"'{bad[0]}' is not a name or an id. Give one as the `list` command shows it.")
        try:
            with self._client.stream(
                method,
                "/".join(quote(part, safe="", errors="replace") for part in path),
                params={name: value for name, value in query.items() if value is not None},
                content=None if body is None else json.dumps(body),
            ) as response:
                if response.is_success:
                    yield response
                    return
                content = response.read()
        except (httpx2.TransportError, ValueError) as error:
            raise Unreachable(
                f"No Sealrun server answered at {self.url} ({error}). Start it with `sealrun serve`, "
                "or check the address and, for a private authority, SEALRUN_CA_FILE."
            ) from error
        try:
            problem = dict(json.loads(content)["error"])
        except (ValueError, TypeError, KeyError):
            advice = (
                "Its log, or its proxy's, has the cause."
                if response.is_server_error
                else "Check the address."
            )
            raise Unreachable(f"{self.url} answered with status {response.status_code}. {advice}") from None
        if response.status_code == 401 and self._if_refused:
            raise Unauthenticated(self._if_refused)
        failure = SealrunError(str(problem.get("message")))
        failure.code = str(problem.get("code"))
        raise failure


def _server_in(folder: Folder) -> tuple[str, Path | None]:
    """Its address, and the authority to trust."""
    try:
        settings = read_settings_file(folder.settings)
        url = str(settings["url"])
    except FileNotFoundError:
        raise NotFound(
            f"There is no server in {folder.path}. Run `sealrun init`, point SEALRUN_HOME at a server's "
            "folder, run `sealrun login URL`, or set SEALRUN_URL and SEALRUN_TOKEN."
        ) from None
    except KeyError:
        raise Invalid(f"{folder.settings} has no `url`. Add the server's address.") from None
    own = not settings.get("tls_certificate") and not settings.get("trusted_proxies")
    authority = folder.authority if own and folder.authority.exists() else settings.get("tls_authority")
    return check_server_url(url), authority


@functools.cache
def api() -> Api:
    url, token = os.environ.get("SEALRUN_URL"), os.environ.get("SEALRUN_TOKEN")
    if url and token:
        return Api(url, token, logins.named_authority())
    folder = Folder.from_environment()
    if not token and not os.environ.get("SEALRUN_HOME"):
        login = logins.find("person", check_server_url(url)) if url else _only_login(folder)
        if login:
            return Api.of_login(login)
    # The folder's admin credential goes only to the folder's own server.
    if url and not (folder.settings.exists() and check_server_url(url) == _server_in(folder)[0]):
        raise Invalid(
            "SEALRUN_URL is set without SEALRUN_TOKEN. Set both, or run `sealrun login` for that server "
            "and leave SEALRUN_HOME unset."
        )
    return Api.of_folder(folder, token)


def local_folder() -> Folder | None:
    """The data folder here, unless the command is meant for another server or was given a token."""
    folder = Folder.from_environment()
    if os.environ.get("SEALRUN_TOKEN") or not folder.settings.exists():
        return None
    return folder if api().url == _server_in(folder)[0] else None


def _only_login(folder: Folder) -> logins.Login | None:
    """A command that was meant for a trial server must never reach the real one, so nothing is guessed."""
    saved = logins.saved("person")
    if not saved:
        return None
    known = {login.url for login in saved} | ({_server_in(folder)[0]} if folder.settings.exists() else set())
    if len(known) > 1:
        raise Invalid(
            f"This could be meant for {' or '.join(sorted(known))}. Set SEALRUN_URL to one of them, "
            "or run `sealrun logout URL`."
        )
    return saved[0]
