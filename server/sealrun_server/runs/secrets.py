"""Secret arguments: encrypted while the run needs them, and a marker everywhere else."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from sealrun_server.catalog.secrecy import Secrecy
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.secrets import masked, spellings
from sealrun_shared.text import visible

HIDDEN = "(hidden)"
PERHAPS_SECRET = (
    "(hidden, as this revision predates secret fields: sync and publish the tool to see it in later requests)"
)
# Text that only may be a secret is masked from this length on. A shorter one would mask ordinary words.
SHORTEST_DOUBTFUL = 6


def stored_columns(
    tx: Transaction,
    run_id: str,
    arguments: Mapping[str, Any],
    secrecy: Mapping[str, Secrecy],
    reason: str | None,
) -> dict[str, Any]:
    shown = without_secrets(arguments, secrecy)
    secrets = {name: each for name, each in arguments.items() if each != shown[name]}
    return {
        "arguments": shown,
        "secrets": tx.home.vault.encrypt(run_id, msgspec.json.encode(secrets)) if secrets else None,
        "reason": reason and reason_without(reason, hidden_values(shown, secrets)),
    }


def reason_without(reason: str, secrets: Iterable[Any]) -> str:
    """A model may well repeat a password while it explains itself."""
    texts = {visible(text, keep="\n") for text in spellings(secrets) if len(text) <= len(reason)}
    return masked(reason, texts, HIDDEN)


def without_secrets(arguments: Mapping[str, Any], secrecy: Mapping[str, Secrecy]) -> dict[str, Any]:
    return {
        name: _shown(each, secrecy[name]) if name in secrecy else each for name, each in arguments.items()
    }


def real_arguments(tx: Transaction, run: Record) -> dict[str, Any]:
    secrets = msgspec.json.decode(tx.home.vault.decrypt(run.id, run.secrets)) if run.secrets else {}
    return {**run.arguments, **secrets}


def hidden_values(shown: Any, real: Any) -> Iterator[Any]:
    """What the markers in a run's stored arguments stand for, to be masked wherever it is repeated."""
    if isinstance(shown, dict):
        for name in shown.keys() & real.keys():
            yield from hidden_values(shown[name], real[name])
    elif isinstance(shown, list):
        for pair in zip(shown, real, strict=True):
            yield from hidden_values(*pair)
    elif shown != real and (shown == HIDDEN or len(real) >= SHORTEST_DOUBTFUL):
        yield real


def _shown(value: Any, secrecy: Secrecy) -> Any:
    """Only the secret parts are hidden, since an approver must see the rest."""
    if secrecy.whole:
        return HIDDEN
    if isinstance(value, dict):
        return {name: _shown(each, secrecy.inside(name, each)) for name, each in value.items()}
    if isinstance(value, list):
        return [_shown(each, secrecy) for each in value]
    return PERHAPS_SECRET if secrecy.doubtful and isinstance(value, str) else value
