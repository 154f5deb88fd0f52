"""A change that was decided on an old view must not undo what has happened since."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from sealrun_server.operations.base import Input
from sealrun_shared.errors import Conflict, Invalid
from sealrun_shared.text import quoted, visible


class ChangedMeanwhile(Conflict):
    code = "changed_meanwhile"


class Change(Input):
    seen: dict[str, Any] = Field(
        {},
        exclude=True,
        max_length=50,
        description="Fields as you last read them. The change is refused if any has another value now",
    )

    def check_seen(self, what: str, current: BaseModel, **more: Any) -> None:
        """Call it in the transaction that writes. `current` and `more` are what a reader would get now."""
        now = current.model_dump(mode="json") | more
        for name in self.seen:
            if name not in now:
                raise Invalid(f"`seen` cannot hold {quoted(name)}. Give any of {', '.join(now)}.")
        self.check_same(what, current)
        if news := [line for name, old in self.seen.items() for line in _differences(name, old, now[name])]:
            raise _changed(what, news)

    def check_same(self, what: str, current: BaseModel) -> None:
        """Only that the name still stands for the record that was seen. A tool's id is a name too."""
        now = current.model_dump(mode="json", include={"id", "created_at"})
        if any(self.seen.get(name, value) != value for name, value in now.items()):
            raise replaced(what)


def replaced(what: str) -> ChangedMeanwhile:
    return _changed(what, ["another of that name has taken its place"])


def _changed(what: str, news: list[str]) -> ChangedMeanwhile:
    return ChangedMeanwhile(
        f"Nothing was saved, because {what} changed after you last looked ({'; '.join(news)}). "
        "Reload, and make your change again."
    )


def _differences(name: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            yield from _differences(key, old.get(key), new.get(key))
    elif old != new and name == "digest":
        yield "it has other content"
    elif old != new:
        yield visible(f"{name.replace('_', ' ')}: now {_in_words(new)}")


def _in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, dict):
        return "set"
    if value in (None, "", []):
        return "none"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
