from sealrun_server.home.home import Home
from sealrun_server.runs import retention
from sealrun_server.store import engine
from sealrun_server.store.transaction import Transaction, lowest_id, now_ms
from tests.support.processes import wait_until

DAY = 86_400_000


def copy_into_the_past(site, run_id, *, began, ended):
    """The id of a copy of that run, from that many days ago."""
    old = lowest_id("run", now_ms() - began * DAY) + run_id[-16:]
    changes = {
        "runs": {"id": ":old", "finished_at": ":at"},
        "executions": {"id": ":old", "run_id": ":old"},
    }
    for table, key in (("runs", "id"), ("executions", "run_id")):
        names = site.sql(f"SELECT * FROM {table} LIMIT 1")[0]._fields
        values = ", ".join(changes[table].get(name, name) for name in names)
        statement = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {key} = :run"
        site.sql(statement, old=old, at=now_ms() - ended * DAY, run=run_id)
    return old


def test_only_output_past_its_time_is_erased_and_the_result_says_so(site, device):
    tools = [site.publish(source) for source in ("echo kept", "echo out; echo err >&2; exit 3", "exit 0")]
    good, bad, silent = (site.finished(site.submit(tool, device)["run_id"])["run_id"] for tool in tools)
    young = copy_into_the_past(site, good, began=29, ended=29)
    ended_late = copy_into_the_past(site, good, began=35, ended=29)
    old = [copy_into_the_past(site, run, began=31, ended=31) for run in (silent, good, bad)]

    wait_until(lambda: not site.api.get("runs", old[2])["output"])

    was_silent, was_good, was_bad = (site.api.get("runs", run) for run in old)
    assert was_silent["message"] is None
    assert (was_good["output"], was_good["message"]) == ("", "The output was removed after 30 days.")
    assert (was_bad["status"], was_bad["exit_code"], was_bad["stderr"]) == ("failed", 3, "")
    assert was_bad["message"].startswith("The output was removed after 30 days. The script failed")
    assert [site.api.get("runs", run)["output"].strip() for run in (good, young, ended_late)] == ["kept"] * 3


def test_the_search_reads_only_rows_that_still_have_output(own_site):
    home, statements = Home(own_site.folder), []
    with engine.opened(home.database_url) as connection:
        connection.connection.set_trace_callback(statements.append)
        retention.overdue(Transaction(connection, home))
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statements[-1]}").all()
    assert "ix_executions_output" in plan[0].detail
