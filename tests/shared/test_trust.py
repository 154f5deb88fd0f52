import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sealrun_shared.envelope import seal
from sealrun_shared.errors import Untrusted
from sealrun_shared.keys import SigningKey
from sealrun_shared.tool import Guidance, Platform, Revision, Risk, Script, Shell, digest_of, encode_revision
from sealrun_shared.trust import (
    KeyRole,
    Publication,
    Trust,
    TrustDocument,
    TrustedKey,
    Unusable,
    unsigned_draft,
)

ROOTS = [SigningKey.generate() for _ in range(5)]
PUBLISHER, DISPATCH = SigningKey.generate(), SigningKey.generate()
REVISION = Revision("linux.custom.a", Guidance(), Script(Platform.LINUX, Shell.BASH, "true"), Risk.LOW)


def document(version, root, signer):
    keys = {KeyRole.ROOT: root, KeyRole.PUBLISHER: PUBLISHER, KeyRole.DISPATCH: DISPATCH}
    return seal(TrustDocument(version, tuple(TrustedKey(role, keys[role].public) for role in keys)), signer)


# Each document names a new root, and is signed by the one before.
CHAIN = [document(index + 1, root, ROOTS[max(index - 1, 0)]) for index, root in enumerate(ROOTS)]
FIRST = Trust.pinned(CHAIN[0])


@given(st.lists(st.integers(0, len(CHAIN) - 1)))
def test_a_chain_is_followed_without_gaps_and_never_backwards(picks):
    reached, has_gap = 0, False
    for pick in picks:
        has_gap |= pick > reached + 1
        reached = max(reached, pick)
    chain = [CHAIN[pick] for pick in picks]
    if has_gap:
        with pytest.raises(Untrusted):
            FIRST.updated(chain)
    else:
        assert FIRST.updated(chain).envelope == CHAIN[reached]


@pytest.mark.parametrize("signer", [ROOTS[0], ROOTS[2], PUBLISHER, DISPATCH])
def test_only_the_current_root_signs_the_next_document(signer):
    with pytest.raises(Untrusted):
        FIRST.updated([CHAIN[1], document(3, ROOTS[2], signer)])


def test_a_second_document_with_the_same_version_is_ignored():
    assert FIRST.updated([document(1, ROOTS[1], ROOTS[0])]) == FIRST


@given(st.lists(st.sets(st.sampled_from(ROOTS[1:]), max_size=4), max_size=6))
def test_a_key_that_was_once_left_out_is_never_trusted_again(listings):
    trust, gone, before = FIRST, set(), set()
    for version, listed in enumerate(listings, 2):
        publishers = (TrustedKey(KeyRole.PUBLISHER, key.public) for key in listed)
        keys = (TrustedKey(KeyRole.ROOT, ROOTS[0].public), *publishers)
        trust = trust.updated([seal(TrustDocument(version, keys), ROOTS[0])])
        gone, before = gone | (before - listed), listed
        assert set(trust.keys_for(KeyRole.PUBLISHER)) == {key.public for key in listed - gone}
        assert trust.lists_withdrawn == bool(listed & gone)


def test_a_former_root_does_not_come_back():
    with pytest.raises(Unusable, match="withdrawn"):
        FIRST.updated([CHAIN[1], document(3, ROOTS[0], ROOTS[1])])


def test_a_document_needs_a_root_and_one_role_for_each_key():
    root = TrustedKey(KeyRole.ROOT, ROOTS[0].public)
    with pytest.raises(ValueError, match="root"):
        TrustDocument(1, ())
    with pytest.raises(ValueError, match="one role"):
        TrustDocument(1, (root, replace(root, role=KeyRole.DISPATCH)))


def verify(revision, signed=None, tool=REVISION.id, key=PUBLISHER):
    publication = Publication(tool, digest_of(encode_revision(signed or revision)), 7)
    return FIRST.verify(encode_revision(revision), seal(publication, key))


def test_a_publication_gives_its_revision_signer_and_stamp():
    tool = verify(REVISION)
    assert (tool.revision, tool.risk, tool.signer, tool.stamp) == (REVISION, Risk.LOW, PUBLISHER.id, 7)


@pytest.mark.parametrize(
    "case",
    [
        {"revision": replace(REVISION, risk=Risk.READ_ONLY), "signed": REVISION},
        {"revision": replace(REVISION, risk=None)},
        {"revision": REVISION, "tool": "linux.custom.b"},
        {"revision": REVISION, "key": DISPATCH},
        {"revision": REVISION, "key": ROOTS[0]},
    ],
)
def test_what_a_publication_does_not_vouch_for(case):
    with pytest.raises(Untrusted):
        verify(**case)


def test_a_draft_counts_as_high():
    tool = unsigned_draft(encode_revision(REVISION))
    assert (tool.risk, tool.signer, tool.stamp) == (Risk.HIGH, None, None)
