"""The trust documents that this server lost in a restore, as devices or newer data have shown them."""

from collections.abc import Iterable, Sequence

from sealrun_server.audit import log
from sealrun_server.catalog.key_recovery import Recovery
from sealrun_server.catalog.rotation import disable_signed_only_by
from sealrun_server.catalog.trust_chain import recovery
from sealrun_server.store.tables import lost_trust_documents
from sealrun_server.store.transaction import Transaction
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope
from sealrun_shared.keys import key_id
from sealrun_shared.trust import Trust


def keep(tx: Transaction, lost: Iterable[Trust]) -> None:
    rows = [{"digest": trust.digest, "envelope": messages.encode(trust.envelope)} for trust in lost]
    tx.upsert(lost_trust_documents, rows)


def news_among(tx: Transaction, shown: Sequence[Sequence[Envelope]]) -> list[list[Trust]]:
    """For each device's documents, those that verify and are new here. A fleet shows the same few."""
    known = recovery(tx)
    stored = [trust.envelope for trust in known.lost]
    seen = {trust.envelope.payload for trust in (*known.chain, *known.lost)}
    news = []
    for envelopes in shown:
        unseen = [each for each in envelopes if each.payload not in seen]
        lost = Recovery.verified(known.chain, [*stored, *unseen]).lost if unseen else []
        news.append([trust for trust in lost if trust.envelope.payload not in seen])
    return news


def learn(tx: Transaction, found: Sequence[Trust], device_id: str) -> bool:
    """Stores them, and stops what only a withdrawn key has signed. True if that disabled a tool."""
    before = recovery(tx)
    known = {trust.digest for trust in before.lost}
    news = [trust for trust in found if trust.digest not in known]
    if not news:
        return False
    keep(tx, news)
    withdrawn = recovery(tx).withdrawn
    log.record(
        tx,
        None,
        "key.lost_change_found",
        device_id=device_id,
        versions=[trust.document.version for trust in news],
        withdrawn=[key_id(key.public) for key in withdrawn],
    )
    disabled = disable_signed_only_by(tx, withdrawn, before.chain[-1])
    for tool in disabled:
        log.record(tx, None, "tool.disabled", tool=tool, why="its publisher key was withdrawn")
    return bool(disabled)
