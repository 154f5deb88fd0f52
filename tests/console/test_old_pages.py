"""A page that was left open undoes nothing that was done elsewhere meanwhile."""

import re
from unittest.mock import ANY

import pytest
from playwright.async_api import expect

from sealrun_server.doors.console.rendering import STATIC
from tests.support.browser import check_page
from tests.support.installation import definition, unique
from tests.support.simulated_device import enrolled_device


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def card(page, summary):
    found = page.locator("details").filter(has=page.locator("summary", has_text=re.compile(rf"{summary}\b")))
    await found.locator("summary").click()
    return found


async def conflict(page, news):
    await expect(page.get_by_role("alert").filter(has_text=news)).to_contain_text("Reload")


async def saved(page):
    await expect(page.locator("#toasts")).to_contain_text(re.compile("[Ss]aved"))
    await expect(page.locator("form[aria-busy=true]")).to_have_count(0)


def republish(site, tool):
    newer = site.api.get("tools", tool)["definition"] | {"source": f"echo {unique('newer')}"}
    site.api.post("tools", definition=newer)
    site.api.post("tools", tool, "publish")


async def test_the_editor_opens_only_the_revision_that_it_loaded(site, page):
    tool = site.publish()
    await page.goto(f"/tools/{tool}")
    republish(site, tool)
    switch = page.get_by_role("switch", name="AI access")
    # Closing always works, and draws the panel again.
    await switch.click()
    await expect(page.locator("#tool-state")).to_contain_text("Published: 2")
    await expect(page.locator("#governance")).to_have_attribute("data-published", "2")
    await switch.click()
    await conflict(page, "Revision 2")
    await expect(switch).not_to_be_checked()
    assert not site.api.get("tools", tool)["ai_access"]
    await check_page(page, "editor-conflict")

    async with page.expect_navigation():
        await button(page, "Reload").click()
    await switch.click()
    await expect(page.locator("#tool-state")).to_contain_text("AI access on")


async def test_a_tools_policy_and_confirmer(site, page):
    tool = site.publish(risk="low")
    await page.goto(f"/tools/{tool}")
    site.api.put("tools", tool, "approval", policy="deny")
    site.api.put("tools", tool, "confirmer", by="approvers")
    await button(page, "Set the policy").click()
    await conflict(page, "policy: now deny")
    await page.get_by_label("Who confirms").select_option("owner")
    await button(page, "Set the confirmer").click()
    await conflict(page, "confirmer: now")
    now = site.api.get("tools", tool)
    assert (now["approval"], "owner" in now["confirmed_by"]) == ("deny", False)


async def test_a_policy_and_confirmer_that_read_like_the_default(site, page):
    """Inside a flow they do not: the flow's own `auto` and confirmer replace only a default."""
    tool = site.publish(risk="medium")
    await page.goto(f"/tools/{tool}")
    site.api.put("tools", tool, "approval", policy="confirm")
    site.api.put("tools", tool, "confirmer", by="approvers")
    await button(page, "Set the policy").click()
    await conflict(page, "policy: now confirm")
    await button(page, "Set the confirmer").click()
    await conflict(page, "confirmer: now approvers")


async def test_auto_is_not_given_to_a_revision_that_the_page_never_showed(site, page):
    tool = site.publish(risk="low")
    await page.goto(f"/tools/{tool}")
    republish(site, tool)
    await page.get_by_label("Approval policy").select_option("auto")
    await button(page, "Set the policy").click()
    await conflict(page, "published: now 2")
    assert site.api.get("tools", tool)["approval"] == "confirm"
    await page.get_by_label("Approval policy").select_option("deny")
    await button(page, "Set the policy").click()
    await expect(page.locator("#governance dl")).to_contain_text("Denied")


@pytest.mark.parametrize("address", ["/tools/{}", "/tools?q={}"])
async def test_enabling_is_for_the_revision_on_the_page(site, page, address):
    tool = site.publish(ai_access=False)
    site.api.post("tools", tool, "state", "disable")
    await page.goto(address.format(tool))
    republish(site, tool)
    site.api.post("tools", tool, "state", "disable")
    place = page
    if "?" in address:
        place = page.locator(f'tr[data-id="{tool}"]')
        await place.get_by_text("More").click()
    await button(place, "Enable").click()
    await conflict(page, "published: now 2")
    assert not site.api.get("tools", tool)["enabled"]
    await check_page(page, f"enable-conflict-{'catalog' if '?' in address else 'editor'}")


async def test_the_catalog_opens_nothing_that_was_published_since(site, page):
    family = unique("old.page")
    known = site.publish(ai_access=False, suffix=f"{family}.known")
    unpublished = site.api.post("tools", definition=definition(suffix=f"{family}.new"))["id"]
    page.on("dialog", lambda question: question.accept())
    await page.goto(f"/tools?q={family}")
    republish(site, known)
    site.api.post("tools", unpublished, "publish")
    await page.get_by_role("switch", name=f"AI access to {known}").click()
    await conflict(page, "Revision 2")
    for tool in (known, unpublished):
        await page.locator(f'tr[data-id="{tool}"] .select').check()
    await button(page, "Turn AI access on").click()
    await expect(page.locator("#problems")).to_contain_text(f"Revision 1 of {unpublished}")
    assert [site.api.get("tools", tool)["ai_access"] for tool in (known, unpublished)] == [False, False]


async def test_restoring_buries_no_revision_that_the_page_never_showed(site, page):
    republish(site, tool := site.publish())
    page.on("dialog", lambda question: question.accept())
    await page.goto(f"/tools/{tool}/history")
    republish(site, tool)
    await button(page, "Restore").click()
    await conflict(page, "latest: now 3")
    assert site.api.get("tools", tool)["latest"] == 3


async def test_a_devices_owner_and_tags(site, page):
    device = enrolled_device(site, invite={"owner": site.add_person().name, "tags": ["lab"]})
    await page.goto(f"/devices/{device.name}")
    site.api.put("devices", device.name, "owner", owner=None)
    site.api.post("devices", device.name, "tags", remove=["lab"])
    await button(page, "Save the owner").click()
    await conflict(page, "owner: now none")
    await page.get_by_label("New tags").fill("desk")
    await button(page, "Add tags").click()
    await expect(button(page, "Remove desk")).to_be_visible()
    now = site.api.get("devices", device.name)
    assert (now["owner"], now["tags"]) == (None, ["desk"])

    enrolled_device(site, name=device.name, invite={"replaces": device.name})
    await page.get_by_label("New tags").fill("servers")
    await button(page, "Add tags").click()
    await conflict(page, "another of that name")
    assert "servers" not in site.api.get("devices", device.name)["tags"]


async def test_a_connectors_hosts_and_address(site, page):
    name = unique("crm")
    site.api.post("connectors", name=name, base_url="https://crm.example", allowed_hosts=["cdn.example"])
    await page.goto("/connectors")
    site.api.patch("connectors", name, allowed_hosts=[])
    form = await card(page, name)
    await form.get_by_label("Timeout").fill("9")
    await button(form, "Save the connector").click()
    await saved(page)
    now = site.api.get("connectors", name)
    assert (now["timeout"], now["allowed_hosts"]) == (9, [])

    # A secret is meant for the address on the page.
    site.api.patch("connectors", name, base_url="https://elsewhere.example")
    form = await card(page, name)
    await form.get_by_label("Header to set").fill("X-Key")
    await form.get_by_label("Its value").fill("for-crm-only")
    await button(form, "Save the connector").click()
    await conflict(page, "base url: now https://elsewhere.example")
    assert site.api.get("connectors", name)["secret_headers"] == []
    site.api.request("DELETE", "connectors", name)


async def test_a_token_providers_addresses(site, page):
    name, urls = unique("vault"), ["https://a.example", "https://b.example"]
    site.api.post("token-providers", name=name, urls=urls, secret="the-first-token")
    await page.goto("/connectors")
    narrowed = site.api.patch("token-providers", name, urls=urls[:1])
    form = await card(page, name)
    await form.locator("[name=secret]").fill("the-second-token")
    await button(form, "Save the provider").click()
    await conflict(page, "urls: now https://a.example")
    assert narrowed in site.api.get("token-providers")
    site.api.request("DELETE", "token-providers", name)


async def test_an_approval_that_was_rejected_meanwhile(site, page):
    device = enrolled_device(site)
    run_id = site.submit(site.publish(risk="low"), device, wait_for_device_seconds=600)["run_id"]
    await page.goto(f"/approvals/{run_id}")
    site.api.post("approvals", run_id, "reject")
    await button(page, "Approve").click()
    await expect(page.get_by_role("alert")).to_contain_text("rejected")
    assert site.status(run_id) == "rejected"


def swap(site, tool):
    """Other content, under the same id and revision number."""
    other = site.api.get("tools", tool)["definition"] | {"source": "echo swapped"}
    site.api.request("DELETE", "tools", tool)
    assert site.api.post("tools", definition=other)["revision"] == 1


async def test_the_publishing_dialog_signs_only_what_it_showed_and_undoes_no_disabling(site, page):
    swapped, disabled = site.api.post("tools", definition=definition())["id"], site.publish()
    for tool, meanwhile, news in (
        (swapped, lambda: swap(site, swapped), "another of that name"),
        (disabled, lambda: site.api.post("tools", disabled, "state", "disable"), "enabled: now off"),
    ):
        await page.goto(f"/tools/{tool}")
        await button(page, "Publish and enable…").click()
        await expect(button(page, "Publish and enable")).to_be_visible()
        meanwhile()
        await button(page, "Publish and enable").click()
        await conflict(page, news)
        assert not site.api.get("tools", tool)["enabled"]


async def test_a_tool_that_was_disabled_before_the_publishing_dialog_opened(site, page):
    tool = site.publish()
    await page.goto(f"/tools/{tool}")
    site.api.post("tools", tool, "state", "disable")
    await button(page, "Publish and enable…").click()
    await expect(page.get_by_role("dialog")).to_contain_text("It was disabled")
    await button(page, "Publish and enable").click()
    await conflict(page, "enabled: now off")
    assert not site.api.get("tools", tool)["enabled"]

    await page.reload()
    await button(page, "Publish and enable…").click()
    async with page.expect_navigation():
        await button(page, "Publish and enable").click()
    assert site.api.get("tools", tool)["enabled"]


async def test_the_review_table_signs_only_what_it_showed(site, page):
    tool = site.api.post("tools", definition=definition())["id"]
    await page.goto("/tools")
    await page.get_by_role("link", name="Review and publish").click()
    row = page.locator(f'tr[data-id="{tool}"]')
    await expect(row.locator(".verdict")).to_contain_text("ready")
    swap(site, tool)
    await row.locator(".select").check()
    for _ in range(2):
        await page.locator("[data-do=openPublish]").click()
        await page.locator("[data-do=publish]").click()
        await expect(row).to_contain_text("other content")
        await expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    assert site.api.get("tools", tool)["published"] is None


async def test_the_review_table_reopens_nothing_that_was_closed_to_ai_since(site, page):
    tool = site.publish()
    site.api.post("tools", definition=site.api.get("tools", tool)["definition"] | {"source": "echo newer"})
    await page.goto("/tools/review")
    row = page.locator(f'tr[data-id="{tool}"]')
    await expect(row).to_contain_text("ready")
    site.api.put("tools", tool, "ai-access", on=False)
    await row.get_by_role("checkbox").check()
    await button(page, "Publish selection").click()
    await page.get_by_label("Turn AI access on again").check()
    await button(page, "Publish and enable").click()
    await expect(row).to_contain_text("ai access: now off")
    assert not site.api.get("tools", tool)["ai_access"]


async def test_a_persons_roles(site, page):
    person = site.add_person("admin")
    await page.goto(f"/people?query={person.name}")
    site.api.patch("people", person.name, roles=["operator"])
    roles = page.get_by_role("group", name=f"Roles of {person.name}", exact=True)
    save = page.locator("form").filter(has=roles).get_by_role("button", name="Save roles")
    await roles.get_by_label("approver").check()
    await save.click()
    await conflict(page, "roles: now operator")
    assert person.get("me")["roles"] == ["operator"]
    await check_page(page, "people-conflict")

    async with page.expect_navigation():
        await button(page, "Reload").click()
    await roles.get_by_label("approver").check()
    await save.click()
    await saved(page)
    assert person.get("me")["roles"] == ["approver", "operator"]


async def test_a_groups_members_and_scope(site, page):
    name, leaver, joiner = unique("desk"), site.add_person(), site.add_person()
    site.api.post("groups", name=name, members=[leaver.name], scope={"all_devices": True})
    await page.goto(f"/people?query={joiner.name}")
    narrowed = site.api.patch("groups", name, remove=[leaver.name], scope={"max_risk": "low"})
    form = await card(page, name)
    await form.get_by_label("Add people").fill(joiner.name)
    await button(form, "Save the group").click()
    await saved(page)
    assert narrowed | {"members": [joiner.name], "note": ANY} in site.api.get("groups")

    narrowed = site.api.patch("groups", name, scope={"max_risk": "read_only"})
    form = await card(page, name)
    await form.get_by_label("Tools with these tags").fill("printer")
    await button(form, "Save the group").click()
    await conflict(page, "max risk: now read_only")
    assert narrowed in site.api.get("groups")
    await check_page(page, "group-conflict")


async def test_the_safeguards(site, page):
    before = site.api.get("policy")
    await page.goto("/people")
    site.api.patch("policy", second_person_for_high=True, change_budget=2)
    try:
        await page.get_by_label("Minutes of caution").fill("20")
        await button(page, "Save the safeguards").click()
        await saved(page)
        expected = before | {"second_person_for_high": True, "change_budget": 2, "caution_minutes": 20}
        assert site.api.get("policy") == expected

        site.api.patch("policy", change_budget=0)
        await page.get_by_label("Change budget").fill("1")
        await button(page, "Save the safeguards").click()
        await conflict(page, "change budget: now 0")
        assert site.api.get("policy")["change_budget"] == 0
    finally:
        site.api.patch("policy", **before)


async def test_a_clients_scope_switches_and_policies(site, page):
    name, tool = unique("helper"), site.publish()
    site.add_client(name, may_propose=True)
    await page.goto(f"/clients/{name}")
    narrowed = site.api.patch("clients", name, scope={"own_devices": True}, may_propose=False)
    await page.get_by_label("Ask on every call").check()
    await button(page, "Save").click()
    await saved(page)
    assert narrowed | {"asks_always": True} in site.api.get("clients")
    await expect(page.locator("main")).to_contain_text(narrowed["scope_summary"])

    denied = site.api.put("clients", name, "policies", tool, policy="deny")
    await page.get_by_label("Tool id").fill(tool)
    await button(page, "Set the policy").click()
    await conflict(page, f"{tool}: now deny")
    assert denied in site.api.get("clients")

    site.api.post("clients", name, "revoke")
    site.add_client(name, scope={"own_devices": True})
    await page.get_by_label("May propose tools").check()
    await button(page, "Save").click()
    await conflict(page, "another of that name")
    assert not site.api.get("clients")[-1]["may_propose"]
    await check_page(page, "client-conflict")


def test_every_form_that_replaces_a_value_says_what_it_saw():
    forms = [
        form
        for template in STATIC.with_name("templates").iterdir()
        for form in re.findall(r"<form [^>]*>", template.read_text())
        # A path with two slashes is one's own account.
        if re.search(r'data-api="(PATCH |PUT (?!//)|\{\{ change)', form)
    ]
    assert len(forms) > 10
    assert [form for form in forms if "seen" not in form] == []


def test_every_action_on_a_name_that_can_be_reused_says_which_record_it_saw():
    """People are never removed, and the other paths hold ids that are made once."""
    actions = [
        action
        for template in STATIC.with_name("templates").iterdir()
        for action in re.findall(r"<form [^>]*>|\.action\(.*?\) \}\}", template.read_text(), re.DOTALL)
        if re.search(
            r'\bpath\b|/(tools|devices|clients|groups|connectors|token-providers|oauth-apps|secrets)/(\{\{|" ~)',
            action,
        )
    ]
    assert len(actions) > 25
    assert [
        each for each in actions if not re.search(r'seen.*"(id|created_at|digest)"', each, re.DOTALL)
    ] == []


async def test_nothing_is_removed_that_took_the_name_of_what_the_page_shows(site, page):
    page.on("dialog", lambda question: question.accept())
    name = unique("again")

    async def refused(within, label):
        await button(within, label).click()
        form = page.locator("form").filter(has=button(page, label))
        await expect(form.get_by_role("alert")).to_contain_text("another of that name")

    enrolled_device(site, name=name, invite={"tags": ["lab"]})
    await page.goto(f"/devices/{name}")
    enrolled_device(site, name=name, invite={"replaces": name})
    await refused(page, "Remove lab")
    await refused(page, "Revoke this device")
    assert not site.api.get("devices", name)["revoked"]

    site.add_client(name)
    await page.goto(f"/clients/{name}")
    site.api.post("clients", name, "revoke")
    site.add_client(name)
    await refused(page, "Revoke")

    for address, kind, label, fields in (
        ("/people", "groups", "Delete the group", {}),
        ("/connectors", "connectors", "Remove the connector", {"base_url": "https://a.example"}),
        (
            "/connectors",
            "token-providers",
            "Remove the provider",
            {"urls": ["https://a.example"], "secret": "a-token-value"},
        ),
    ):
        site.api.post(kind, name=name, **fields)
        await page.goto(address)
        site.api.request("DELETE", kind, name)
        site.api.post(kind, name=name, **fields)
        await refused(await card(page, name), label)
        site.api.request("DELETE", kind, name)


@pytest.mark.parametrize("label", ["Disable", "Turn AI access on", "Set the policy"])
async def test_nothing_is_done_to_a_later_tool_of_the_same_id(site, page, label):
    page.on("dialog", lambda question: question.accept())
    tool, is_bulk = site.publish(ai_access=False), label.startswith("Turn")
    await page.goto(f"/tools?q={tool}" if is_bulk else f"/tools/{tool}")
    site.api.post("tools", tool, "state", "disable")
    swap(site, tool)
    site.api.post("tools", tool, "publish")
    before = site.api.get("tools", tool)
    if is_bulk:
        await page.locator(f'tr[data-id="{tool}"] .select').check()
    else:
        await page.get_by_label("Approval policy").select_option("deny")
    await button(page, label).click()
    await expect(page.get_by_role("main")).to_contain_text("another of that name")
    assert site.api.get("tools", tool) == before | {"next_stamp": ANY}


@pytest.mark.parametrize("reloads", [False, True])
async def test_an_edit_of_a_deleted_tool_buries_no_later_one_of_its_id(site, page, reloads):
    tool = site.api.post("tools", definition=definition())["id"]
    await page.goto(f"/tools/{tool}")
    await page.get_by_label("Title").fill("Mine")
    await expect(page.locator("#draft-state")).to_have_text("Draft kept")
    swap(site, tool)
    if reloads:
        await page.reload()

    async def save():
        await button(page, "Save revision…").click()
        await page.locator("#save-dialog").get_by_role("button", name="Save").click()

    await save()
    await expect(page.locator("#save-dialog")).to_be_hidden()
    await expect(page.locator("#conflict")).to_contain_text("Another tool took this id")
    assert site.api.get("tools", tool)["latest"] == 1
    await button(page, "Take in these changes").click()
    await expect(page.locator("#conflict")).to_be_hidden()
    async with page.expect_navigation():
        await save()
    assert site.api.get("tools", tool)["definition"]["title"] == "Mine"


async def test_a_later_tool_of_the_same_id_is_not_published(site, page):
    tool = site.api.post("tools", definition=definition())["id"]
    await page.goto(f"/tools/{tool}")
    swap(site, tool)
    await button(page, "Publish and enable…").click()
    await button(page, "Publish and enable").click()
    await conflict(page, "another of that name")
    assert not site.api.get("tools", tool)["published"]


async def test_a_later_tool_of_the_same_id_is_not_cloned(site, page):
    tool = site.api.post("tools", definition=definition())["id"]
    await page.goto(f"/tools?q={tool}")
    swap(site, tool)
    await page.locator(f'tr[data-id="{tool}"] [data-do=openClone]').dispatch_event("click")
    await button(page.locator("#clone"), "Clone").click()
    await conflict(page, "another of that name")


async def test_a_later_group_of_the_same_name_confirms_nothing(site, page):
    tool, group = site.publish(risk="medium"), site.api.post("groups", name=unique("leads"))["name"]
    await page.goto(f"/tools/{tool}")
    site.api.request("DELETE", "groups", group)
    site.api.post("groups", name=group)
    await page.get_by_label("Who confirms").select_option(group)
    await button(page, "Set the confirmer").click()
    await conflict(page, "another of that name")


async def test_no_newer_expiry_or_disabling_is_undone(site, page):
    client, person = site.api.post("clients", name=unique("client-"))["name"], site.add_person()
    await page.goto(f"/clients/{client}")
    site.api.patch("clients", client, expires_seconds=600)
    await page.get_by_label("Renew for").select_option("31536000")
    await button(page, "Save").click()
    await conflict(page, "expires at")

    site.api.patch("people", person.name, disabled=True)
    await page.goto(f"/people?query={person.name}")
    for disabled in (False, True):
        site.api.patch("people", person.name, disabled=disabled)
    await button(page, "Enable").click()
    await conflict(page, "disabled at")
