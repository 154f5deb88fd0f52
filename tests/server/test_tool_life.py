import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from sealrun_server.catalog.folder import write_folder
from sealrun_shared.errors import SealrunError
from tests.support import needs
from tests.support.installation import definition, running_installation, unique


def save(site, source="echo ok", notes=None, **fields):
    return site.api.post("tools", definition=definition(source, **fields), notes=notes)["id"]


@pytest.mark.posix
def test_editing_changes_nothing_until_published_and_history_tells_it(site, device):
    suffix = unique("life")
    tool = site.publish("echo one", suffix=suffix)
    save(site, "echo two", "Count higher", suffix=suffix)
    assert site.json("run", tool, "--device", device.name)["output"] == "one"
    assert "-echo one\n+echo two" in site.json("tool", "diff", tool)["diff"]

    site.json("tool", "publish", tool, "--notes", "Ship it")
    assert site.json("tool", "restore", tool, 1)["revision"] == 3
    newest, second, first = site.json("tool", "history", tool)

    assert (newest["digest"], newest["latest"], newest["published"]) == (first["digest"], True, False)
    assert (second["notes"], second["publications"][0]["notes"], second["published"]) == (
        "Count higher",
        "Ship it",
        True,
    )
    site.json("tool", "publish", tool)
    assert site.json("run", tool, "--device", device.name)["output"] == "one"
    used = site.json("tool", "show", tool)
    assert (used["calls"], used["success_rate"], used["latest"], used["published"]) == (2, 1, 3, 3)


def test_a_conflict_keeps_the_editors_work(site):
    suffix, editor = unique("shared"), site.add_person("builder")
    tool, mine = save(site, suffix=suffix), definition("echo mine", suffix=suffix)
    editor.put("drafts", tool, definition={"title": "half typed"})
    save(site, "echo theirs", suffix=suffix)
    assert editor.get("drafts", tool)["base"] == 1

    with pytest.raises(SealrunError, match="kept as your draft"):
        editor.post("tools", tool=tool, definition=mine, base=1)

    with pytest.raises(SealrunError, match="now at revision 2"):
        editor.post("tools", definition=definition("echo from a folder", suffix=suffix), base=1)
    assert editor.get("drafts", tool)["definition"] == mine
    assert "theirs" in site.api.get("tools", tool)["definition"]["source"]
    assert tool not in [draft["id"] for draft in site.api.get("drafts")]
    assert site.json("tool", "draft", "save", tool, "--base", 2, SEALRUN_TOKEN=editor.token)["revision"] == 3
    assert editor.get("drafts") == []


def test_the_id_can_change_only_before_publication_and_the_platform_never(site):
    tool = save(site)
    with pytest.raises(SealrunError, match="platform"):
        site.api.post("tools", tool=tool, definition=definition(platform="windows"))
    renamed = site.api.post("tools", tool=tool, definition=definition())
    assert renamed["revision"] == 2
    assert site.api.post("tools", renamed["id"], "restore", revision=1)["id"] == renamed["id"]
    site.api.post("tools", renamed["id"], "publish")
    with pytest.raises(SealrunError, match="permanent"):
        site.api.post("tools", tool=renamed["id"], definition=definition())


@needs.pwsh
def test_publishing_lists_every_blocker_at_once(site):
    fields = {"shell": "pwsh", "risk": None, "summary": "Ends so.", "when_to_use": None}
    tool = save(site, "param($Other)\n$Other", parameters=[{"name": "Wanted"}], **fields)
    problems = site.cli("tool", "publish", tool).stderr
    assert [word for word in ("risk", "period", "when_to_use", "Wanted") if word not in problems] == []
    assert "yntax" in site.cli("tool", "publish", save(site, "if ($true {", shell="pwsh")).stderr


@pytest.mark.posix
def test_evidence_against_the_risk_needs_an_admins_reason_for_that_content(site):
    suffix, builder = unique("suspect"), site.add_person("builder")
    tool = save(site, "rm -rf /var/cache/app", suffix=suffix)
    with pytest.raises(SealrunError, match=r"[Ll]ine 1"):
        builder.post("tools", tool, "publish")
    site.json("tool", "justify", tool, "Only a cache")
    assert builder.post("tools", tool, "publish")["risk_reason"] == "Only a cache"
    save(site, "rm -rf /var/lib/app", suffix=suffix)
    assert site.json("tool", "review", tool)["blockers"]


@pytest.mark.posix
def test_a_test_runs_drafts_only_on_test_devices_and_is_tied_to_the_content(site, device, tmp_path):
    bench, suffix = site.add_device("--allow-drafts"), unique("tried")
    content = definition(f"touch {tmp_path}/ran", suffix=suffix, risk="low")
    write_folder(content, tmp_path / "tool")
    assert (
        "not a test device"
        in site.cli("tool", "test", tmp_path / "tool", "--device", device.name, "--yes").stderr
    )
    assert "--yes" in site.cli("tool", "test", tmp_path / "tool", "--device", bench.name).stderr
    assert not (tmp_path / "ran").exists()

    assert site.json("tool", "test", tmp_path / "tool", "--yes")["status"] == "succeeded"
    assert site.json("tool", "publish", tmp_path / "tool")["tested"]
    tool = save(site, "exit 3", suffix=suffix)
    assert site.cli("tool", "test", tool).returncode == 1
    assert [entry["tested"] for entry in site.json("tool", "history", tool)] == [False, True]
    bench.stop()


@pytest.mark.parametrize("change", [["disable"], ["archive"], ["approval", "deny"]], ids=" ".join)
def test_closing_a_tool_cancels_what_has_not_started(site, away, change):
    tool = site.publish()
    run_id = site.submit(tool, away, wait_for_device_seconds=600)["run_id"]
    site.json("tool", change[0], tool, *change[1:])
    assert site.status(run_id) == "cancelled"
    with pytest.raises(SealrunError, match="denied"):
        site.submit(tool, away, wait_for_device_seconds=600)


def test_archive_clone_and_delete(site, away):
    tool = site.publish(risk="low")
    run_id = site.submit(tool, away, wait_for_device_seconds=600)["run_id"]
    site.api.post("tools", definition=site.api.get("tools", tool)["definition"] | {"source": "echo newer"})
    assert "Runs that have not started" in " ".join(site.json("tool", "review", tool)["dependents"])
    assert "in use" in site.cli("tool", "delete", tool).stderr
    copy = site.json("tool", "clone", tool, unique("copy"))["id"]
    site.json("tool", "archive", tool)
    listed = {each["id"]: each for each in site.api.get("tools")}
    assert tool not in listed
    assert (listed[copy]["published"], listed[copy]["ai_access"]) == (None, False)
    assert "archived" in site.cli("tool", "publish", tool).stderr
    assert not site.json("tool", "unarchive", tool)["enabled"]

    site.json("tool", "delete", tool)

    assert site.status(run_id) == "cancelled"
    assert {"tool.saved", "tool.deleted"} <= {
        each["action"] for each in site.api.get("audit") if each["tool"] == tool
    }


def test_a_catalog_round_trips_without_its_policies(own_site, tmp_path):
    examples = Path(__file__).parents[2] / "examples"
    shipped = len(list(examples.rglob("tool.yaml")))
    own_site.json("tool", "import", examples)
    governed = own_site.publish(
        "echo 'Größe'\n", approval="deny", parameters=[{"name": "n", "default": "010"}]
    )
    own_site.json("tool", "export", tmp_path / "out")
    own_site.json("tool", "export", tmp_path / "one.json", "--tool", governed)
    assert "--overwrite" in own_site.cli("tool", "export", tmp_path / "out").stderr
    schema = own_site.json("tool", "schema")
    for file in [*examples.rglob("tool.yaml"), *(tmp_path / "out").glob("*/tool.yaml")]:
        jsonschema.validate(YAML(typ="safe").load(file), schema)
    assert not jsonschema.Draft7Validator(schema).is_valid(definition(sumary="misspelt"))
    (tmp_path / "out/broken").mkdir()
    (tmp_path / "out/broken/tool.yaml").write_text("title: [")

    (tmp_path / "second").mkdir()
    with running_installation(tmp_path / "second") as second:

        def actions(*arguments):
            return sorted(
                step["action"]
                for step in json.loads(second.cli("tool", "import", *arguments, "--json").stdout)
            )

        assert actions(tmp_path / "out", "--dry-run") == ["create"] * (shipped + 1) + ["skip"]
        assert second.api.get("tools") == []
        assert actions(tmp_path / "one.json") == ["create"]
        assert actions(tmp_path / "out") == ["create"] * shipped + ["skip", "unchanged"]
        assert second.api.get("export") == own_site.api.get("export")
        copy = second.api.get("tools", governed)
    assert (copy["approval"], copy["ai_access"], copy["published"]) == ("auto", False, None)
