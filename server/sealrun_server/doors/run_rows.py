"""Devices' answers as the rows of an export. This runs in a helper process."""

import json
from collections.abc import Sequence
from typing import Any

from sealrun_server.doors import spreadsheet
from sealrun_server.runs.fleet.answers import Answer, output_of, text_of

_OUTPUT_COLUMNS = 200
_COLUMN_CHARACTERS = 1000


def with_keys(keys: list[str], answers: Sequence[Answer]) -> list[str]:
    """Each field of a JSON object gets a column, so that a spreadsheet can sort by it."""
    found = dict.fromkeys(keys)
    for output in map(output_of, {each.digest: each for each in answers}.values()):
        fits = isinstance(output, dict) and len(found.keys() | output.keys()) <= _OUTPUT_COLUMNS
        if fits and all(len(key) <= _COLUMN_CHARACTERS for key in output):
            found |= dict.fromkeys(output)
    return list(found)


def csv_header(keys: list[str]) -> bytes:
    columns = ["device", "platform", "status", "exit_code", *(f"output.{key}" for key in keys)]
    return spreadsheet.csv_header([*columns, "output", "stderr", "message"])


def as_csv(keys: list[str], answers: Sequence[Answer]) -> bytes:
    def row(answer: Answer) -> list[Any]:
        output = output_of(answer)
        spread = isinstance(output, dict) and output.keys() <= set(keys)
        fields = [output.get(key) if spread else None for key in keys]
        cells = [*fields, None if spread else output, text_of(answer.stderr), _message(answer)]
        as_text = [
            json.dumps(cell, ensure_ascii=False) if isinstance(cell, dict | list) else cell for cell in cells
        ]
        return [answer.device, answer.platform, answer.status, answer.exit_code, *as_text]

    return spreadsheet.csv_rows(map(row, answers))


def _message(answer: Answer) -> str | None:
    """So that a part of an output, or none, is not taken for all that the script printed."""
    if answer.digest and answer.stdout is None:
        note = "Its output has been removed."
    elif answer.truncated:
        note = "Its output was cut, so this is not all that it printed."
    else:
        return answer.message
    return f"{answer.message or ''} {note}".lstrip()


def as_json(answers: Sequence[Answer]) -> bytes:
    """Objects with commas between them."""
    objects = (
        {
            "device": each.device,
            "platform": each.platform,
            "status": each.status,
            "exit_code": each.exit_code,
            "output": output_of(each),
            "stderr": text_of(each.stderr),
            "message": _message(each),
        }
        for each in answers
    )
    return ",\n".join(map(json.dumps, objects)).encode()
