"""Where an OAuth app sends a person's browser."""

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from sealrun_server.access.oauth_redirects import destination
from sealrun_server.doors.console import cookies
from sealrun_server.doors.console.rendering import Visitor, render
from sealrun_server.doors.http import invalid_input
from sealrun_server.doors.oauth.app import single_values
from sealrun_server.operations.access import oauth_consent
from sealrun_server.operations.access.oauth_consent import Answer, Authorization, Consent, TokenConsent
from sealrun_server.operations.access.scopes import ScopeText
from sealrun_shared.errors import Invalid

router = APIRouter(prefix="/oauth")


@router.get("/authorize")
async def consent_page(request: Request, caller: Visitor) -> Response:
    question = await oauth_consent.question(caller, _authorization(request))
    return render(request, caller, "consent.html", **vars(question))


@router.post("/authorize")
async def consent(caller: Visitor, given: Consent) -> Answer:
    return await oauth_consent.consent(caller, given)


@router.post("/summary")
async def summarise(caller: Visitor, scope: ScopeText) -> str:
    return await oauth_consent.summarise(caller, scope)


@router.get("/with-token")
async def token_page(request: Request) -> Response:
    """It looks nothing up for a stranger: the request is checked once the token has been."""
    asked = _authorization(request)
    if asked.redirect_uri is None:
        raise Invalid("The app did not say where the answer goes. Connect it without a client token.")
    return render(
        request, None, "consent_token.html", asked=asked, destination=destination(asked.redirect_uri)
    )


@router.post("/with-token")
async def consent_with_token(request: Request, given: TokenConsent) -> Answer:
    cookies.check_origin(request)
    return await oauth_consent.consent_with_token(cookies.service_of(request), given)


def _authorization(request: Request) -> Authorization:
    try:
        return Authorization.model_validate(single_values(request.query_params))
    except ValidationError as error:
        raise invalid_input(error.errors()) from None
