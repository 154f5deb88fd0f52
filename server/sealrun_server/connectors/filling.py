"""Filling the templates of a connector's tool without holding up the event loop."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from sealrun_server.catalog import templates
from sealrun_server.offload.pool import TooCostly
from sealrun_server.offload.shares import share_of
from sealrun_shared.errors import Invalid

T = TypeVar("T")


async def filled(work: Callable[[], T], template: Any, values: dict[str, Any], tool_id: str) -> T:
    """The tool's author chose what this costs, so it comes from that tool's share and no caller's."""
    if templates.is_light(list(templates.expressions_in(template)), len(msgspec.json.encode(values))):
        return work()
    try:
        return (await share_of(tool_id).run(work, templates.EVALUATION_SECONDS))[0]
    except TooCostly as error:
        raise Invalid(f"The tool's expressions were stopped. {error}") from None
