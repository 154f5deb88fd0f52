"""Another server's definitions, made into ours. All of their text is a stranger's."""

from typing import Any

import msgspec

from sealrun_server.connectors.offers import Offer
from sealrun_server.connectors.parameters import convert, fields_of
from sealrun_server.connectors.register import Connector
from sealrun_server.connectors.schemas import Schemas
from sealrun_server.connectors.secret_marks import SecretMarks
from sealrun_server.connectors.upstream_text import line, prose
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Risk, digest_of

# Icons and _meta are neither used nor shown, and may differ from one answer to the next.
_PINNED = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")


def definition_digest(tool: dict[str, Any]) -> str:
    return digest_of(msgspec.json.encode([tool.get(name) for name in _PINNED], order="deterministic"))


def offer_of(tool: dict[str, Any], connector: Connector, max_timeout: int) -> Offer:
    name, schema, hints = tool["name"], tool["inputSchema"], tool.get("annotations", {})
    try:
        schemas = Schemas(schema)
        converted = convert(schemas, SecretMarks(schemas), fields_of(schemas, schema))
    except Invalid as error:
        return Offer(name, problem=error.message)
    title = line(tool.get("title") or hints.get("title"), 80) or line(name, 80)
    definition = {
        "kind": "mcp",
        "connector": connector.name,
        "tool": name,
        "definition": definition_digest(tool),
        "suggested_risk": _suggested_risk(hints),
        "timeout": min(connector.timeout, max_timeout),
        "title": title,
        "summary": line(tool.get("description"), 160) or title,
        "description": prose(tool.get("description"), 2000),
        # Nothing that upstream can change, so that an admin's own words here never conflict with a sync.
        "when_to_use": f"When the request is for {line(name, 80)} in {connector.name}.",
        "parameters": converted.definitions(),
        "arguments": converted.templates(),
    }
    return Offer(name, definition, attention=converted.attention)


def _suggested_risk(hints: dict[str, Any]) -> str | None:
    if hints.get("readOnlyHint"):
        return (Risk.LOW if hints.get("openWorldHint") else Risk.READ_ONLY).value
    if "readOnlyHint" not in hints and "destructiveHint" not in hints:
        return None
    # In MCP, a tool that changes things is destructive unless it says otherwise.
    return (Risk.HIGH if hints.get("destructiveHint", True) else Risk.MEDIUM).value
