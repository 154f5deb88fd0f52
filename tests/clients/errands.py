"""The calls that every client makes, and what each must get back."""

import re
import shlex

WORDS = 'Grüße, 世界 "quoted"'
FIXED = {"list_devices", "search_tools", "describe_tool", "run_tool", "run_on_fleet", "get_run", "cancel_run"}


class Errands:
    def __init__(self, site, folder):
        self._site, self._changed = site, folder / "changed"
        self.echo = site.publish('printf %s "$text"', parameters=[{"name": "text", "required": True}])
        self.failing = site.publish("echo broken >&2; exit 3")
        self.change = site.publish(f"touch {shlex.quote(str(self._changed))}", risk="medium")
        tools = [self.echo, self.failing, self.change, "linux.builtin.disk.usage"]
        self.token = site.add_client(scope={"tools": tools})

    def calls(self):
        echo = {"tool": self.echo, "arguments": {"text": WORDS}}
        earlier = {"run_id": self._waiting_fleet_run()}
        calls = {
            "devices": ("list_devices", {}),
            "search": ("search_tools", {"query": "is the disk full"}),
            "describe": ("describe_tool", {"tool": self.echo}),
            "run": ("run_tool", echo),
            "typed": ("linux_builtin_disk_usage", {"device": "lab"}),
            "failed": ("run_tool", {"tool": self.failing}),
            "error": (self.echo.replace(".", "_"), {"text": "x", "device": "lap"}),
            "fleet": ("run_on_fleet", echo),
            "approval": ("run_tool", {"tool": self.change, "approval_reason": "A test", "request_id": "own"}),
            "follow": ("get_run", earlier),
            "cancel": ("cancel_run", earlier),
        }
        return {label: {"name": name, "arguments": arguments} for label, (name, arguments) in calls.items()}

    def check(self, results):
        assert [label for label, result in results.items() if result.get("isError")] == ["error"], results
        got = {label: result["structuredContent"] for label, result in results.items()}

        assert [(each["name"], each["online"]) for each in got["devices"]["devices"]] == [("lab", True)]
        assert got["search"]["tools"][0]["id"] == "linux.builtin.disk.usage"
        assert got["describe"]["input_schema"]["required"] == ["text"]
        assert (got["run"]["status"], got["run"]["output"]) == ("succeeded", WORDS)
        assert WORDS in results["run"]["content"][0]["text"]
        assert self._site.api.get("runs", got["run"]["run_id"])["device"] == "lab"
        assert got["typed"]["output"]["free_gb"] > 0
        assert (got["failed"]["status"], got["failed"]["exit_code"]) == ("failed", 3)
        assert got["error"]["error"]["code"] == "not_found"
        assert "'lap'" in results["error"]["content"][0]["text"]
        assert got["fleet"]["counts"] == {"succeeded": 1}
        assert [(each["devices"], each["output"]) for each in got["fleet"]["groups"]] == [(["lab"], WORDS)]
        assert got["approval"]["status"] == got["follow"]["status"] == "awaiting_approval"
        assert got["approval"]["approval_url"].startswith(self._site.url)
        assert got["cancel"]["status"] == "cancelled"

        assert not self._changed.exists()
        self._site.api.post("approvals", got["approval"]["run_id"], "approve")
        assert self._site.finished(got["approval"]["run_id"])["status"] == "succeeded"
        assert self._changed.exists()

    def _waiting_fleet_run(self):
        arguments = {"tool": self.change, "devices": ["lab"], "approval_reason": "To be withdrawn"}
        params = {"name": "run_on_fleet", "arguments": arguments}
        with self._site.http(self.token) as http:
            answer = http.post(
                self._site.direct_url,
                json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
                headers={"Accept": "application/json, text/event-stream"},
            )
        return answer.json()["result"]["structuredContent"]["run_id"]


def check_library(site, listings):
    for tools in listings:
        assert {tool["name"] for tool in tools if "_meta" not in tool} == FIXED
        assert all(re.fullmatch(r"[a-z][a-z0-9_]{0,39}", tool["name"]) for tool in tools)
        assert all(tool["outputSchema"]["properties"] for tool in tools)
    typed = [tool for tools in listings for tool in tools if "_meta" in tool]
    assert sorted(tool["_meta"]["id"] for tool in typed) == sorted(site.library)
    assert len({tool["name"] for tool in typed}) == len(typed) > 100
