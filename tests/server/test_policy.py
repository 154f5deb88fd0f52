from hypothesis import given
from hypothesis import strategies as st

from sealrun_server.runs.policy import Policy, Situation, decide
from sealrun_server.runs.status import NEXT, UNFINISHED, Status, overall
from sealrun_shared.tool import Risk


@given(st.from_type(Situation))
def test_deny_wins_and_high_never_runs_unasked(situation):
    policy = decide(situation).policy
    if (
        situation.paused
        or situation.out_of_scope
        or Policy.DENY in (situation.tool_policy, situation.client_policy)
    ):
        assert policy is Policy.DENY
    if situation.risk is Risk.HIGH or situation.unaccepted:
        assert policy is not Policy.AUTO


def test_by_default_only_reads_run_at_once():
    assert [decide(Situation(risk)).policy for risk in Risk] == ["auto", "confirm", "confirm", "confirm"]


def test_nothing_final_starts_again():
    for status in set(Status) - set(UNFINISHED):
        assert not NEXT.get(status, set()) & set(UNFINISHED)
    assert [status for status, following in NEXT.items() if Status.RUNNING in following] == [Status.QUEUED]


@given(st.dictionaries(st.sampled_from(Status), st.integers(1, 3), min_size=1))
def test_a_run_succeeds_only_if_all_did_and_ends_only_when_all_have(counts):
    assert (overall(counts) is Status.SUCCEEDED) == (set(counts) == {Status.SUCCEEDED})
    assert (overall(counts) in UNFINISHED) == bool(set(counts) & set(UNFINISHED))


def test_the_first_rule_that_matches_decides():
    rules = [
        ("paused", {"paused": True}),
        ("scope", {"out_of_scope": "it is"}),
        ("awaiting_acceptance", {"unaccepted": "it"}),
        ("high_risk", {"risk": Risk.HIGH}),
        ("containment", {"contained": "it is"}),
        ("ask_always", {"asks_always": True}),
        ("always_allow", {"always_allowed": True}),
        ("client_policy", {"client_policy": Policy.CONFIRM}),
        ("tool_policy", {"tool_policy": Policy.AUTO}),
        ("risk_default", {}),
    ]
    for index, (expected, _) in enumerate(rules):
        facts = {name: value for _, fact in rules[index:] for name, value in fact.items()}
        assert decide(Situation(**{"risk": Risk.LOW} | facts)).rule == expected
