"""Recognizes the scripts of the built-in library, whose risk comes with the release."""

import functools

from sealrun_server.catalog.builtins import LIBRARY
from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.folder import read_folder
from sealrun_shared.tool import Revision, Risk


def shipped_risk(revision: Revision) -> Risk | None:
    """The risk of the built-in tool with exactly this script and these parameters, if there is one."""
    for folder in _folders_by_source().get(revision.script.source, ()):
        shipped = parse_definition(read_folder(LIBRARY / folder), namespace="builtin")
        if (shipped.body, shipped.parameters) == (revision.body, revision.parameters):
            return shipped.risk
    return None


@functools.cache
def _folders_by_source() -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for file in LIBRARY.glob("*/*/script.*"):
        folders.setdefault(file.read_text(encoding="utf-8"), []).append(str(file.parent.relative_to(LIBRARY)))
    return folders
