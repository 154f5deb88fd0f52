"""Requests that the server refuses until a person has confirmed them."""

import sys
from collections.abc import Callable
from typing import Any

import typer

from sealrun_server.doors.cli.output import say
from sealrun_shared.errors import SealrunError


def confirmed(send: Callable[..., Any], question: str, *, yes: bool, hint: str, explain: bool = False) -> Any:
    """`send` takes `confirmed`. Without a terminal, the refusal stands and gains the hint."""
    try:
        return send(confirmed=yes)
    except SealrunError as error:
        if error.code != "needs_confirmation":
            raise
        if not sys.stdin.isatty():
            error.message += f" {hint}"
            raise
        if explain:
            say(error.message, err=True)
    typer.confirm(question, abort=True, err=True)
    return send(confirmed=True)
