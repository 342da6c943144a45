"""The official MCP client drives `pagewarden mcp`, in front of Gitea."""

import asyncio
import json
import os

import pytest
import tomli_w
from mcp import Client, StdioServerParameters

from support.process import PATIENCE, wait_until
from support.proxy import BEARER, SECRET
from support.servers.gitea import ISSUES, TITLES

PATH = f"/gitea{ISSUES}?limit=50"


@pytest.fixture
def drive(agent, gitea):
    """Runs `work` with a client of a server that has to start its own proxy."""

    def drive(work, pages=10):
        policy = {
            "state_dir": "state",
            "agents": {"agent": {"token": {"env": "AGENT_TOKEN"}}},
            "budget": {"traversal": {"pages": pages}},
            "upstreams": {"gitea": {"url": gitea.url, "profile": "gitea", "credential": BEARER}},
        }
        (agent.home.path / "pagewarden.toml").write_text(tomli_w.dumps(policy))
        env = {SECRET["env"]: gitea.token}
        server = StdioServerParameters(command=os.environ["PAGEWARDEN"], args=["mcp"], env=env, cwd=agent.home.path)

        async def session():
            async with asyncio.timeout(PATIENCE), Client(server) as client:
                return await work(client)

        result = asyncio.run(session())
        wait_until(lambda: not (agent.home.path / "state/admin.json").exists(), "the proxy to end with the lease")
        return result

    return drive


@pytest.fixture
def call(drive):
    def call(tool, pages=10, **arguments):
        result = drive(lambda client: client.call_tool(tool, arguments), pages)
        text, data = result.content[0].text, result.structured_content
        assert text.splitlines()[0] == data["statement"]
        return text, data

    return call


def test_the_tools_are_read_only(drive):
    tools = drive(lambda client: client.list_tools()).tools

    assert {tool.name for tool in tools} == {"list", "find", "fetch", "report"}
    assert all(tool.annotations.read_only_hint and tool.description for tool in tools)


def test_a_whole_list_says_complete(call):
    text, data = call("list", path=PATH, fields=["title"])

    assert data["statement"] == "120 records from 3 pages; the list is complete."
    assert data["complete"]
    assert data["records"] == [json.loads(line) for line in text.splitlines()[2:]] == [{"title": t} for t in TITLES]


def test_a_list_over_budget_says_incomplete(call, gitea):
    _, data = call("list", pages=2, path=PATH, fields=["title"])

    assert data["statement"] == "100 records from the first 2 pages; the list is incomplete (page budget)."
    assert not data["complete"]
    assert len(gitea.take_calls()) == 2


def test_a_list_too_large_for_a_context_is_cut(call):
    text, data = call("list", path=PATH)

    assert (data["cut"], data["complete"], data["completion"]) == (True, False, "partial")
    assert "was cut at 40000 bytes" in data["statement"]
    assert 30_000 < len(text) < 41_000


def test_find_stops_at_its_record(call, gitea):
    _, data = call("find", path=PATH, field="number", value=60, fields=["title"])

    assert (data["found"], data["records"]) == (True, [{"title": "issue 60"}])
    assert len(gitea.take_calls()) == 2


@pytest.mark.parametrize(("pages", "meaning"), [(3, "list was searched"), (2, "list was not searched")])
def test_a_miss_says_how_much_was_searched(call, pages, meaning):
    text, data = call("find", pages=pages, path=PATH, field="title", value="no such issue")

    assert meaning in text
    assert (data["found"], data["complete"]) == (False, pages == 3)


def test_fetch_tells_a_page_from_a_record_and_the_report_remembers(drive):
    async def work(client):
        calls = [("fetch", {"path": f"/gitea{ISSUES}/7"}), ("fetch", {"path": f"/gitea{ISSUES}?limit=2"})]
        return [(await client.call_tool(*call)).structured_content for call in [*calls, ("report", {})]]

    record, page, report = drive(work)

    assert (record["is_page"], json.loads(record["body"])["title"]) == (False, "issue 7")
    assert (page["is_page"], page["complete"], page["reason"]) == (True, False, "more_available")
    assert report["statement"] == "1 list read, 1 incomplete."


def test_a_mistake_is_an_error_that_a_model_can_read(drive):
    result = drive(lambda client: client.call_tool("list", {"path": "/nowhere/issues"}))

    assert result.is_error
    assert result.content[0].text.startswith("Nothing was read")
