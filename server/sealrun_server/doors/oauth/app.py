"""Metadata, registration, tokens and revocation.

The SDK's handlers are not used: they compare secrets in the clear, and cannot check and rotate a token in one
transaction.
"""

from typing import Any, TypeVar
from urllib.parse import unquote

from fastapi.security import HTTPBasic
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sealrun_server.access.oauth_apps import OAuthError
from sealrun_server.doors.http import RESOURCE_METADATA_PATH, client_address, error_response, invalid_input
from sealrun_server.operations.access import oauth_tokens
from sealrun_server.operations.service import Service
from sealrun_shared.errors import Forbidden, SealrunError
from sealrun_shared.text import quoted

Model = TypeVar("Model", bound=BaseModel)

_GRANT_TYPES = ["authorization_code", "refresh_token"]
_AUTH_METHODS = ["none", "client_secret_post", "client_secret_basic"]
_NO_STORE = {"Cache-Control": "no-store", "Pragma": "no-cache"}
_ERRORS = {429: "temporarily_unavailable", 503: "temporarily_unavailable"}


def create_oauth(service: Service) -> Starlette:
    url = service.home.settings.url
    resource = {
        "resource": f"{url}/mcp",
        "resource_name": "Sealrun",
        "authorization_servers": [url],
        "bearer_methods_supported": ["header"],
    }
    server = {
        "issuer": url,
        "authorization_endpoint": f"{url}/oauth/authorize",
        "token_endpoint": f"{url}/oauth/token",
        "registration_endpoint": f"{url}/oauth/register",
        "revocation_endpoint": f"{url}/oauth/revoke",
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": _GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": _AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": _AUTH_METHODS,
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }
    routes = [
        Route(RESOURCE_METADATA_PATH, lambda _: JSONResponse(resource)),
        Route(RESOURCE_METADATA_PATH.removesuffix("/mcp"), lambda _: JSONResponse(resource)),
        Route("/.well-known/oauth-authorization-server", lambda _: JSONResponse(server)),
        Route("/oauth/register", _register, methods=["POST"]),
        Route("/oauth/token", _token, methods=["POST"]),
        Route("/oauth/revoke", _revoke, methods=["POST"]),
    ]
    app = Starlette(routes=routes, exception_handlers={SealrunError: _refuse, HTTPException: _refuse})
    app.state.service = service
    return app


async def _register(request: Request) -> Response:
    service = await _service_for(request)
    try:
        new = oauth_tokens.Registration.model_validate_json(await request.body())
    except ValidationError as error:
        raise OAuthError("invalid_client_metadata", invalid_input(error.errors()).message) from None
    address = client_address(request.scope, service.home.settings)
    app_id, secret = await oauth_tokens.register(service, new, address)
    registered: dict[str, Any] = {
        "client_id": app_id,
        "token_endpoint_auth_method": "client_secret_basic",
        "grant_types": _GRANT_TYPES,
        "response_types": ["code"],
        **new.model_dump(exclude_none=True),
    }
    if secret:
        registered |= {"client_secret": secret, "client_secret_expires_at": 0}
    return JSONResponse(registered, 201, _NO_STORE)


async def _token(request: Request) -> Response:
    tokens = await oauth_tokens.exchange(
        await _service_for(request), await _form(request, oauth_tokens.TokenRequest)
    )
    answer = OAuthToken(
        access_token=tokens.access, refresh_token=tokens.refresh, expires_in=tokens.access_seconds
    )
    return JSONResponse(answer.model_dump(exclude_none=True), headers=_NO_STORE)


async def _revoke(request: Request) -> Response:
    await oauth_tokens.revoke(await _service_for(request), await _form(request, oauth_tokens.Revocation))
    return JSONResponse({}, headers=_NO_STORE)


async def _service_for(request: Request) -> Service:
    service: Service = request.app.state.service
    url = service.home.settings.url
    if request.headers.get("origin", url) not in (url, url.removesuffix(":443")):
        raise Forbidden("Another site's page may not call this.")
    await service.check_hold()
    return service


async def _form(request: Request, model: type[Model]) -> Model:
    values = single_values(QueryParams(await request.body()))
    if basic := await HTTPBasic(auto_error=False)(request):
        values |= {"client_id": unquote(basic.username), "client_secret": unquote(basic.password)}
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise invalid_input(error.errors()) from None


def single_values(parameters: QueryParams) -> dict[str, str]:
    """In OAuth an empty parameter is an absent one, and none may have two values."""
    values: dict[str, str] = {}
    for name, value in parameters.multi_items():
        if value and values.setdefault(name, value) != value:
            raise OAuthError("invalid_request", f"The app sent {quoted(name)} twice. Tell its maker.")
    return values


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, SealrunError):
        status, message = error_response(error).status_code, error.message
    else:
        assert isinstance(error, HTTPException)
        status, message = error.status_code, error.detail
    code = error.code if isinstance(error, OAuthError) else _ERRORS.get(status, "invalid_request")
    headers = dict(_NO_STORE)
    if code == "invalid_client" or status == 401:
        code, status, headers["WWW-Authenticate"] = "invalid_client", 401, 'Basic realm="sealrun"'
    return JSONResponse(
        {"error": code, "error_description": message}, 400 if status == 422 else status, headers
    )
