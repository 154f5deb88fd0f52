import asyncio
import csv
import hashlib
import io
import json
import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sealrun_server.audit import log
from sealrun_server.doors.spreadsheet import csv_rows
from sealrun_server.home.home import Home
from sealrun_server.store.database import Database
from sealrun_shared.errors import SealrunError
from tests.support.installation import running_installation
from tests.support.processes import Process, wait_until

START = int(datetime(2020, 1, 1, tzinfo=UTC).timestamp()) * 1000
HOUR = 3_600_000
ACTIONS = ["run.requested", "run.running", "tool.saved", "tool_x.saved"]
AWKWARD = '=1+1;@x,"é\n\u2028\x1b\x7f😀'
# The clock is set back twice: once by a moment, once by hours.
TIMES = [START + hours * HOUR for hours in (0, 5, 20, 30)] + [START + 30 * HOUR - 5]
TIMES += [START + hours * HOUR for hours in (10, 25, 50)]


def append(site, times, each):
    def write(tx, at):
        tx.now = at
        for n in range(each):
            actor = SimpleNamespace(
                person_name=["admin", "Zoë", "-2+3"][n % 3], client_name=[None, "bot"][n % 2]
            )
            log.record(
                tx,
                actor,
                ACTIONS[n % 4],
                tool=f"t{n % 5}",
                device=f"pc{n % 7}",
                run_id=f"r{n}",
                note=AWKWARD,
                size=1e22,
            )

    async def write_all():
        database = Database(Home(site.folder), before_commit=log.append_recorded)
        for at in times:
            await database.write(lambda tx, at=at: write(tx, at))
        database.close()

    asyncio.run(write_all())


@pytest.fixture(scope="module")
def filled(database_settings, tmp_path_factory):
    with running_installation(tmp_path_factory.mktemp("audit"), **database_settings()) as site:
        append(site, TIMES, 150)
        site.entries = site.api.get("audit", limit=10_000)
        yield site


def documented_hash(entry):
    names = "previous_hash number at_ms action person client tool device run_id details_text".split()  # noqa: SIM905
    text = json.dumps([entry[name] for name in names], separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


moments = st.integers(-1, 52).map(lambda hours: START + hours * HOUR)
filters = {
    "action": st.sampled_from(["run", "run.r", "run.running", "tool_", "tool.", "%", "zz"]),
    "person": st.sampled_from(["admin", "Zoë", "nobody"]),
    "client": st.just("bot"),
    "tool": st.sampled_from(["t0", "t4"]),
    "device": st.sampled_from(["pc1", "pc"]),
    "run_id": st.sampled_from(["r0", "r15"]),
    "since": moments,
    "until": moments,
    "after": st.integers(0, 1300),
    "before": st.integers(0, 1300),
}


@settings(max_examples=120)
@given(
    data=st.data(),
    names=st.sets(st.sampled_from(list(filters)), max_size=4),
    limit=st.sampled_from([1, 7, 2000]),
)
def test_filters_agree_with_reading_every_entry(filled, data, names, limit):
    wanted = {name: data.draw(filters[name]) for name in sorted(names)}
    if {"since", "until"} <= names:
        wanted["since"], wanted["until"] = sorted([wanted["since"], wanted["until"]])
    matching = [
        entry
        for entry in filled.entries
        if entry["action"].startswith(wanted.get("action", ""))
        and wanted.get("since", 0) <= entry["at_ms"] < wanted.get("until", 2**62)
        and wanted.get("after", 0) < entry["number"] < wanted.get("before", 2**62)
        and all(
            entry[name] == wanted[name] for name in names & {"person", "client", "tool", "device", "run_id"}
        )
    ]
    times = {
        name: datetime.fromtimestamp(wanted[name] / 1000, UTC).isoformat()
        for name in names & {"since", "until"}
    }
    if not {"%", "zz", "nobody", "pc"}.isdisjoint(wanted.values()):
        with pytest.raises(SealrunError, match="is known"):
            filled.api.get("audit", **wanted | times)
        return
    found = filled.api.get("audit", **wanted | times, limit=limit)
    assert found == (matching[:limit] if "after" in names else matching[-limit:])


def test_names_and_times_are_read_as_people_type_them(filled):
    day = filled.json("audit", "list", "--person", " ADMIN", "--since", "2020-01-02", "--until", "2020-01-02")
    assert len(day) == 150
    assert {entry["at"][:10] for entry in day} == {"2020-01-02"}
    assert [entry["action"] for entry in filled.json("audit", "list", "--since", "24h")] == [
        "server.initialised"
    ]
    assert "Give an age like" in filled.cli("audit", "list", "--since", "02/01/2020").stderr


@pytest.mark.parametrize(
    "query", [{"after": 2**70}, {"tool": " "}, {"since": "2021-01-01T00:00Z", "until": "2020-01-01T00:00Z"}]
)
def test_a_senseless_filter_is_refused_before_an_export_begins(filled, query):
    http = filled.http(filled.folder.admin_token.read_text())
    assert http.get("/api/v1/audit/export", params=query).status_code == 422
    assert http.get("/api/v1/audit", params={"tool": "\0"}).status_code == 404


def test_json_lines_carry_the_whole_chain(filled):
    lines = filled.cli("audit", "export").stdout
    entries = [json.loads(line) for line in lines.splitlines()]
    assert lines.isascii()
    assert entries == filled.entries
    assert [entry["previous_hash"] for entry in entries] == ["", *(entry["hash"] for entry in entries[:-1])]
    assert all(documented_hash(entry) == entry["hash"] for entry in entries)
    assert filled.api.get("audit", "verify")["entries"] == len(entries) == 1 + 2 + 150 * len(TIMES)


@given(st.text())
def test_the_documented_hash_holds_for_any_text(text):
    entry = {
        "number": 1,
        "at_ms": 2,
        "action": "a",
        "person": text,
        "client": None,
        "tool": None,
        "device": None,
        "run_id": None,
        "details_text": text,
    }
    assert log.entry_hash("", entry.values()) == documented_hash({**entry, "previous_hash": ""})


def test_csv_is_utf8_for_excel(filled, tmp_path):
    output = tmp_path / "log.csv"
    assert filled.json("audit", "export", "--output", output, "--action", "run")["entries"] == 76 * len(TIMES)
    assert output.read_bytes().startswith(b"\xef\xbb\xbfnumber,at,")
    rows = list(csv.DictReader(io.StringIO(output.read_text("utf-8-sig"))))
    assert {row["person"] for row in rows} == {"admin", "Zoë", "'-2+3"}
    assert list(tmp_path.iterdir()) == [output]


@given(st.lists(st.text("=+-@＝;,\"' \t\r\na"), min_size=1, max_size=3), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whatever_the_list_separator(cells, separator):
    (row,) = csv.reader(io.StringIO(csv_rows([[1, *cells]]).decode()), delimiter=separator)
    assert not any(re.match(r"\s*[=+\-@＝]", cell) for cell in row)


def test_an_export_that_breaks_off_fails_and_keeps_the_earlier_file(own_site, tmp_path):
    append(own_site, [START], 600)
    own_site.sql("UPDATE audit_entries SET details = 'torn' WHERE number = 590")
    output = tmp_path / "log.jsonl"
    output.write_text("earlier")
    assert own_site.cli("audit", "export", "--output", output).returncode == 1
    assert output.read_text() == "earlier"
    assert "entry 590 was changed" in own_site.cli("audit", "verify").stderr


def test_follow_has_no_gap_or_repeat_across_a_restart(own_site, tmp_path):
    def followed():
        return [
            json.loads(line)["number"] for line in follower.log.read_text().split("\n")[:-1] if line[0] == "{"
        ]

    append(own_site, [START], 600)
    follower = Process(
        ["sealrun_server", "audit", "follow", "--after", "2"], own_site.environment, tmp_path / "out"
    )
    follower.start()
    try:
        wait_until(lambda: 602 in followed(), follower.describe)
        own_site.server.stop()
        append(own_site, [START], 3)
        own_site.start()
        own_site.publish()
        newest = own_site.api.get("audit", "follow")["after"]
        wait_until(lambda: newest in followed(), follower.describe)
    finally:
        follower.stop()
    assert followed() == list(range(3, newest + 1))
    assert f"ends at entry {newest}" in own_site.cli("audit", "follow", "--after", newest + 1).stderr
