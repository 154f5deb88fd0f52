"""Turning a page's values into HTML. Whatever they hold stays text."""

import functools
import json
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

import jinja2
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from pydantic import BaseModel, ValidationError

from sealrun_server.doors.console import cookies
from sealrun_server.doors.http import invalid_input
from sealrun_server.operations.base import Caller
from sealrun_shared.text import visible

Model = TypeVar("Model", bound=BaseModel)

STATIC = Path(__file__).with_name("static")
Visitor = Annotated[Caller, Depends(cookies.session_caller)]

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def render(
    request: Request, caller: Caller | None, template: str, *, status_code: int = 200, **values: Any
) -> HTMLResponse:
    nonce = secrets.token_urlsafe(16)
    page = (
        _templates()
        .get_template(template)
        .render(
            request=request,
            me=caller and caller.principal,
            csrf=cookies.csrf_token(request) if caller else "",
            nonce=nonce,
            **values,
        )
    )
    return HTMLResponse(
        page, status_code, {**_HEADERS, "Content-Security-Policy": _POLICY.format(nonce=nonce)}
    )


def query_as(request: Request, model: type[Model]) -> Model:
    """A filter form's query. A browser sends the fields that were left empty too."""
    try:
        return model.model_validate(
            {name: value for name, value in request.query_params.items() if value.strip()}
        )
    except ValidationError as error:
        raise invalid_input(error.errors(), model.model_fields) from None


def markdown(text: str) -> Markup:
    return Markup(_markdown_parser().render(visible(text, keep="\n\t")))


def pretty(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return visible(text.replace("\r\n", "\n"), keep="\n\t")


def fields(shown: BaseModel | dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Those fields, as the API gives them."""
    whole = shown if isinstance(shown, dict) else shown.model_dump(mode="json")
    return {name: whole[name] for name in names}


def diff_lines(text: str) -> list[tuple[str, str]]:
    """Each line of a unified diff, after its CSS class."""
    lines = text.split("\n")
    kinds = [{"+": "added", "-": "removed", "@": "position"}.get(line[:1], "") for line in lines]
    # A script's own "++ x" also reads "+++ x". Only a file's heading has a position straight after it.
    for index in range(2, len(lines)):
        if lines[index].startswith("@@") and lines[index - 1].startswith("+++ "):
            kinds[index - 2] = kinds[index - 1] = "position"
    return list(zip(kinds, lines, strict=True))


def relative(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, size in _UNITS:
        if count := int(abs(seconds) // size):
            span = f"{count} {unit}{'s' * (count > 1)}"
            return f"{span} ago" if seconds > 0 else f"in {span}"
    return "just now" if seconds > -1 else "within a minute"


@functools.cache
def _markdown_parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default").disable(
        ["image", "link", "autolink", "reference", "table", "heading", "lheading"]
    )


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        visible=visible,
        markdown=markdown,
        pretty=pretty,
        diff_lines=diff_lines,
        fields=fields,
        relative=relative,
    )
    environment.globals["has_codemirror"] = (STATIC / "vendor/codemirror.js").exists()
    return environment
