"""Waiting for a run, and showing its result."""

import json
import sys
import time
from typing import Any

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.output import as_json, cell, say, show, table
from sealrun_shared.errors import SealrunError

UNFINISHED = ("awaiting_approval", "queued", "running")
_REDRAW_SECONDS = 0.2
_STEP_OUTPUT_SHOWN = 200


def follow(
    result: dict[str, Any], view: dict[str, Any] | None = None, *, through_approval: bool = True
) -> dict[str, Any]:
    going = UNFINISHED if through_approval else UNFINISHED[1:]
    if result["status"] in going and not as_json.get():
        say(f"{result['run_id']} is {result['status']}. Waiting; Ctrl-C leaves it going.", err=True)
        if "counts" in result and sys.stderr.isatty():
            _draw_progress(result)
    while result["status"] in going:
        run_id = result["run_id"]
        try:
            result = api().get("runs", run_id, wait_seconds=30, **view or {})
        except SealrunError as error:
            if run_id not in error.message:
                error.message += (
                    f" Only the wait has failed: {run_id} may still run, so do not start it again."
                )
            raise
    return result


def show_result(result: dict[str, Any]) -> None:
    show(result, _fleet_text(result) if "groups" in result else result_text(result))


def result_text(result: dict[str, Any]) -> str:
    where = f" on {result['device']}" if result["device"] else ""
    steps = [step | {"output": cell(step["output"])[:_STEP_OUTPUT_SHOWN]} for step in result.get("steps", ())]
    lines = [
        f"{result['tool']}{where}: {result['status']} ({result['run_id']})",
        f"For the {earlier} earlier steps: sealrun runs show {result['run_id']} --steps-before {earlier}"
        if (earlier := result.get("earlier_steps"))
        else None,
        table(steps, ("step", "status", "duration_ms", "output")) if steps else None,
        *_notes(result),
        result["truncated"] and "This is not all that it printed: part was not kept.",
        result["summary"],
        *_printed(result),
    ]
    return "\n".join(filter(None, lines))


def status_text(run: dict[str, Any]) -> str:
    """A fleet's status alone would not say that one device of a thousand was offline."""
    if run.get("some_steps_failed"):
        return f"{run['status']}; some steps failed"
    return f"{run['status']}; {_counts(run)}" if run["counts"] else run["status"]


def _names(group: dict[str, Any]) -> str:
    others = group["count"] - len(group["devices"])
    return cell(group["devices"]) + f" and {others} more" * bool(others)


def _fleet_text(result: dict[str, Any]) -> str:
    heading = result["run_id"] and f"{result['tool']}: {status_text(result)} ({result['run_id']})"
    lines = [heading, *_notes(result)]
    lines += [f"Not judged: {_names(each)}: {each['reason']}." for each in result["unjudged"]]
    of_one_device = f"{result['run_id']} --device NAME"
    for group in result["groups"]:
        lines.append(f"\n{group['count']} {group['status']}: {_names(group)}")
        if group["truncated"]:
            lines.append(f"This is only a part. For all that was kept: sealrun runs show {of_one_device}")
        # Indented, so that a device's output cannot pass for another group's heading.
        lines += [
            f"  {line}" for text in (group["message"], *_printed(group)) if text for line in text.split("\n")
        ]
    if result["next_offset"]:
        lines.append(
            f"\nFor more: sealrun runs show {result['run_id']} --offset {result['next_offset']}, "
            "with the same filter and sort, or `runs export`."
        )
    return "\n".join(filter(None, lines))


def _notes(result: dict[str, Any]) -> list[str | None]:
    return [
        result["message"],
        result["approval_url"] and f"To review it: sealrun approval show {result['run_id']}",
    ]


def _printed(result: dict[str, Any]) -> list[str]:
    output = result["output"]
    text = output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
    return [text, result["stderr"] and f"stderr:\n{result['stderr']}"]


def _counts(progress: dict[str, Any]) -> str:
    return ", ".join(f"{count} {status}" for status, count in progress["counts"].items())


def _draw_progress(result: dict[str, Any]) -> None:
    progress, total = result, sum(result["counts"].values())
    with typer.progressbar(length=total, file=sys.stderr, show_pos=True) as bar:
        while progress["status"] in UNFINISHED:
            time.sleep(_REDRAW_SECONDS)
            progress = api().get("runs", result["run_id"], "progress")
            bar.label = _counts(progress)
            bar.update(total - sum(progress["counts"].get(status, 0) for status in UNFINISHED) - bar.pos)
            bar.render_progress()
