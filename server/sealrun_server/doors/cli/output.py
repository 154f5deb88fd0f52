"""Printing for people or, with --json, for programs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import typer

from sealrun_shared.errors import Invalid
from sealrun_shared.text import in_columns, visible

as_json: ContextVar[bool] = ContextVar("as_json", default=False)


def say(text: str, *, err: bool = False) -> None:
    """Nothing that a device or a model wrote can steer the terminal."""
    typer.echo(visible(text.replace("\r\n", "\n"), keep="\n\t"), err=err)


def show(value: Any, *lines: str | None) -> None:
    if as_json.get():
        typer.echo(json.dumps(value))
    else:
        say("\n".join(line for line in lines if line is not None))


def show_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], *, empty: str) -> None:
    show(rows, None if as_json.get() else table(rows, columns) if rows else empty)


def table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> str:
    lines = [
        [name.replace("_", " ").upper() for name in columns],
        *([cell(r[c]) for c in columns] for r in rows),
    ]
    return "\n".join(in_columns(lines))


def fields(record: Mapping[str, Any], names: Iterable[str] | None = None) -> str:
    labels = {name: name.replace("_", " ").capitalize() + ":" for name in names or record}
    width = max(map(len, labels.values()))
    return "\n".join(f"{label:{width}} {cell(record[name])}" for name, label in labels.items())


def cell(value: Any) -> str:
    """One line, whatever the value holds."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value in (None, "", [], {}):
        return "-"
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    return visible(json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value))


def save_pieces(pieces: Iterable[bytes], path: Path) -> int:
    """The number of lines. The file is its owner's alone, and appears only when it is whole."""
    # Imported here, so that other commands do not pay for it.
    from sealrun_server.home.scratch import scratch_folder

    path = path.resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise Invalid(f"Cannot write {path}. Name an ordinary file in a folder that exists.")
    lines = 0
    with scratch_folder(path.parent) as folder:
        partial = folder / "partial"
        partial.touch(0o600)
        with partial.open("wb") as file:
            for piece in pieces:
                file.write(piece)
                lines += piece.count(b"\n")
        partial.replace(path)
    return lines
