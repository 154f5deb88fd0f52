"""A change that says what it saw is refused once that is out of date."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sealrun_shared.errors import SealrunError


def test_of_several_changes_that_saw_the_same_only_one_is_made(site):
    person = site.add_person("operator")

    def give(role):
        body = {"roles": [role], "seen": {"roles": ["operator"]}}
        return site.http(site.folder.admin_token.read_text()).patch(
            f"/api/v1/people/{person.name}", json=body
        )

    with ThreadPoolExecutor() as threads:
        made, *refused = sorted(
            threads.map(give, ["builder", "approver", "member"]), key=lambda a: a.status_code
        )
    assert [(each.status_code, each.json()["error"]["code"]) for each in refused] == [
        (409, "changed_meanwhile")
    ] * 2
    assert person.get("me")["roles"] == made.json()["roles"]


def test_a_misspelt_field_is_not_taken_for_unchanged(site):
    person = site.add_person()
    with pytest.raises(SealrunError, match="`seen` cannot hold 'role'"):
        site.api.patch("people", person.name, roles=["admin"], seen={"role": None})
    assert person.get("me")["roles"] == ["member"]
