"""What there is to import at a path."""

import contextlib
import json
import os
from pathlib import Path

from sealrun_server.catalog.collection import Found, is_tool_folder, read_json, read_tool, walk
from sealrun_server.catalog.importing import fleet, tactical
from sealrun_server.catalog.importing.candidate import OTHER_SCRIPTS, SCRIPTS, Candidate, load
from sealrun_shared.errors import Invalid


def discover(path: Path) -> tuple[list[Found], list[Candidate]]:
    """Finished tools, and scripts."""
    if not path.exists():
        raise Invalid(f"There is no file or folder at {path}. Check the path.")
    tools, scripts = _in_folder(path) if path.is_dir() else _in_file(path)
    if not tools and not scripts:
        raise Invalid(f"There is no tool.yaml and no script in or below {path}. Check the path.")
    # An index comes first, and knows more than the file alone.
    seen: set[str] = set()
    distinct = []
    for script in scripts:
        place = os.path.realpath(script.path)
        if place not in seen or (script.problem and script.path.suffix.lower() in (".json", ".yml", ".yaml")):
            distinct.append(script)
        seen.add(place)
    return tools, distinct


def _in_file(path: Path) -> tuple[list[Found], list[Candidate]]:
    extension = path.suffix.lower()
    scripts: list[Candidate] | None
    if extension == ".json":
        scripts = _index(path)
    elif extension in (".yml", ".yaml"):
        scripts = None if path.stem.lower() == "tool" else fleet.listed(path)
    else:
        scripts = [load(path)]
    return ([], scripts) if scripts else ([read_tool(path)], [])


def _in_folder(root: Path) -> tuple[list[Found], list[Candidate]]:
    tools: list[Found] = []
    listed: list[Candidate] = []
    loose: list[Candidate] = []

    def unreadable(error: OSError) -> None:
        loose.append(Candidate(Path(error.filename), f"Cannot read it: {error.strerror}. Check its rights."))

    for folder, names in walk(root, unreadable):
        if is_tool_folder(names):
            tools.append(read_tool(folder))
        elif not tools or not folder.is_relative_to(tools[-1].path):
            for file in (folder / name for name in sorted(names) if not name.startswith(".")):
                if file.suffix.lower() == ".json":
                    listed += _index(file, in_folder=True)
                elif file.suffix.lower() in (*SCRIPTS, *OTHER_SCRIPTS) or _has_shebang(file):
                    loose.append(load(file, root))
    return tools, listed + loose


def _index(file: Path, *, in_folder: bool = False) -> list[Candidate]:
    try:
        content = read_json(file)
    except Invalid as error:
        is_wanted = in_folder and file.name.lower() == "community_scripts.json"
        return [Candidate(file, error.message)] if is_wanted else []
    return tactical.listed(file, content) if tactical.is_index(content) else []


def _has_shebang(file: Path) -> bool:
    if not file.suffix and file.is_file():
        with contextlib.suppress(OSError), file.open("rb") as stream:
            start = stream.read(16)
            return start.decode(json.detect_encoding(start), "replace").startswith("#!")
    return False
