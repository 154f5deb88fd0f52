import json

import pytest

from tests.support import needs
from tests.support.installation import unique


def run_import(site, *arguments):
    return json.loads(site.cli("tool", "import", *arguments, "--json").stdout)


def edit(site, tool, **fields):
    edited = site.api.get("tools", tool)["definition"] | fields
    return site.api.post("tools", definition=edited, tool=tool)["id"]


def test_importing_again_keeps_edits_and_other_files_tools(site, tmp_path):
    name = unique("check")
    script, other = tmp_path / f"a/{name}.sh", tmp_path / f"b/{name}.sh"
    for file in (script, other):
        file.parent.mkdir()
        file.write_text(f"# Look.\nsystemctl status {file.parent.name}\n")
    [row] = run_import(site, script)
    first = site.api.get("tools", row["id"])
    assert (row["action"], first["published"], first["definition"].get("risk")) == ("create", None, None)
    assert "another file" in run_import(site, other)[0]["problem"]

    tool = edit(site, row["id"], risk="low", when_to_use="Mine", suffix=f"{name}.renamed")
    assert [(each["id"], each["action"]) for each in run_import(site, tmp_path)] == [
        (tool, "unchanged"),
        (f"linux.custom.b.{name}", "create"),
    ]
    assert site.api.get("tools", tool)["definition"]["risk"] == "low"

    script.write_text("# Look.\nsystemctl restart a\n")
    assert run_import(site, script)[0]["action"] == "update"
    now = site.api.get("tools", tool)["definition"]
    assert (now["source"], now["when_to_use"], now.get("risk")) == (script.read_text(), "Mine", None)

    edit(site, tool, source="systemctl reload a\n")
    script.write_text("# Look.\nsystemctl stop a\n")
    assert "Both the file and the tool" in run_import(site, script)[0]["problem"]
    assert run_import(site, script, "--replace")[0]["action"] == "update"
    assert site.api.get("tools", tool)["definition"]["source"] == script.read_text()


def test_the_report_says_what_was_imported_needs_attention_and_was_skipped(site, tmp_path):
    name = unique("slow")
    (tmp_path / f"{name}.sh").write_text("read -p 'Sure? ' answer\nsystemctl restart cups\n")
    (tmp_path / "legacy.sh").write_bytes(b"echo caf\xe9")
    (tmp_path / "index.json").write_text(json.dumps([{"filename": f"{name}.sh", "default_timeout": 3600}]))

    done = site.cli("tool", "import", tmp_path)

    assert done.returncode == 1
    for words in ("(Line 2: systemctl", "timeout of 3600 s", "prompts for input", "not UTF-8", "1 new"):
        assert words in done.stdout
    assert site.api.get("tools", f"linux.custom.{name}")["definition"]["timeout"] == 300


@needs.pwsh
@pytest.mark.linux
@pytest.mark.one_database
def test_imported_scripts_run_unchanged(site, device, tmp_path):
    sources = {
        "sh": 'who=$1\necho "$who ${2:-twice}"\n',
        "ps1": 'param([Parameter(Mandatory)] $who, $how = ("tw" + "ice"))\n"$who $how"\n',
        "args.ps1": '$who = $args[0]\n"$who twice"\n',
    }
    for ending, source in sources.items():
        script = tmp_path / f"{unique('greet')}.{ending}"
        script.write_text(source)
        [row] = run_import(site, script, "--platform", "linux")
        edit(site, row["id"], risk="read_only", role="administrator")
        site.api.post("tools", row["id"], "publish")
        result = site.json("run", row["id"], "--device", device.name, "--arg", "who=Ada")
        assert "Ada twice" in json.dumps(result)


@needs.pwsh
@pytest.mark.linux
def test_a_secure_string_and_a_debug_switch_import_publish_and_run(site, device, tmp_path):
    script = tmp_path / f"{unique('sign-in')}.ps1"
    script.write_text(
        "param([securestring] $Word, [switch] $Debug)\n"
        "\"$Debug $($Word.Length) $([Net.NetworkCredential]::new('', $Word).Password)\"\n"
    )
    [row] = run_import(site, script, "--platform", "linux")
    edit(site, row["id"], risk="read_only", role="administrator")
    site.api.post("tools", row["id"], "publish")
    run = site.submit(row["id"], device, arguments={"Word": "open-sesame", "Debug": True})
    result = json.dumps(site.finished(run["run_id"]))
    assert "True 11 " in result
    assert "open-sesame" not in result


def test_a_new_role_reopens_the_risk(site, tmp_path):
    entry = {"filename": f"linux-{unique('role')}.sh"}
    (tmp_path / entry["filename"]).write_text("id\n")
    (tmp_path / "index.json").write_text(json.dumps([entry | {"run_as_user": True}]))
    tool = edit(site, run_import(site, tmp_path)[0]["id"], risk="low")
    (tmp_path / "index.json").write_text(json.dumps([entry]))
    run_import(site, tmp_path)
    now = site.api.get("tools", tool)["definition"]
    assert (now["role"], now.get("risk")) == ("administrator", None)


@needs.pwsh
def test_powershell_for_linux_and_python_get_the_truth(site, tmp_path):
    name, shebang = unique("s"), "#!/usr/bin/env pwsh\n"
    files = {"Linux/a.ps1": shebang, "Linux/b.ps1": "", "any/more/c.ps1": shebang, "d.py": ""}
    for path, first_line in files.items():
        (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / path).write_text(f"{first_line}Get-Date\n")
    rows = run_import(site, tmp_path / "in", "--prefix", name, "--dry-run")
    doubted = {row["id"]: "taken for a Windows script" in str(row) for row in rows if not row["problem"]}
    assert doubted == {
        f"linux.custom.{name}.a": False,
        f"windows.custom.{name}.b": True,
        f"windows.custom.{name}.c": True,
    }
    assert ["--python" in row["problem"] for row in rows if row["problem"]] == [True]
    told = run_import(site, tmp_path / "in/Linux", "--platform", "windows", "--dry-run")
    assert [row["id"].partition(".")[0] for row in told] == ["windows"] * 2
