"""Drives the built binary with the official Python MCP client, over each transport and in both eras."""

import asyncio
import base64
import json
import os
import subprocess
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

REACH = os.environ["REACH_BIN"]
RESULT = "io.agent-reach/result"
PHOTO = b"\x89PNG\r\n\x1a\n\x00\xff"
VERSIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


@pytest.fixture
def demo():
    command = [REACH, "--json", "demo", "--serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in map(json.loads, process.stdout) if "keys" in line)
        finally:
            process.terminate()


@pytest.fixture
def extras(demo):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_photo = self.path == "/photo"
            self.send_response(200)
            self.send_header("content-type", "image/png" if is_photo else "application/json")
            self.end_headers()
            self.wfile.write(PHOTO if is_photo else b'{"count":"many"}' if "many" in self.path else b'{"count":3}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        receptor = Path(__file__).with_name("receptor.yaml").read_text()
        receptor = receptor.replace("UPSTREAM", f"http://127.0.0.1:{server.server_port}")
        Path(demo["config"]).with_name("receptors").joinpath("extras.yaml").write_text(receptor)
        yield
        server.shutdown()


@asynccontextmanager
async def connect(demo, transport, mode, **options):
    key = demo["keys"]["support-bot"]
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False) as http:
        if transport == "http":
            server = streamable_http_client(f"{demo['url']}/mcp", http_client=http)
        elif transport == "stdio":
            server = StdioServerParameters(
                command=REACH, args=["--config", demo["config"], "mcp", "--as", "support-bot"]
            )
        else:
            server = StdioServerParameters(command=REACH, args=["mcp", "--url", demo["url"]], env={"REACH_KEY": key})
        async with Client(server, mode=mode, **options) as client:
            yield client


def reach(demo, *args):
    env = os.environ | {"REACH_KEY": demo["keys"]["duty-lead"]}
    done = subprocess.run(
        [REACH, "--json", "--config", demo["config"], *args], env=env, capture_output=True, check=True
    )
    return json.loads(done.stdout)


@pytest.mark.parametrize("mode", VERSIONS)
@pytest.mark.parametrize("transport", ["http", "stdio", "relay"])
def test_lists_calls_asks_holds_and_records(demo, transport, mode):
    async def converse():
        async with connect(demo, transport, mode) as client:
            assert client.protocol_version == VERSIONS[mode]
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert "get_call" in tools and "shop__delete_order" not in tools
            assert tools["shop__get_order"].annotations.read_only_hint is True
            assert tools["shop__create_refund"].annotations.destructive_hint is True

            order = await client.call_tool("shop__get_order", {"order_id": "A1001"})
            assert not order.is_error and order.structured_content["item"] == "Kettle"

            chinese = {"io.agent-reach/context": {"locale": "zh-CN"}}
            asked = await client.call_tool("shop__get_order", {}, meta=chinese)
            [question] = json.loads(asked.content[0].text)["questions"]
            assert asked.is_error and question["field"] == "order_id" and not question["question"].isascii()

            with pytest.raises(MCPError, match="No tool `shop__delete_order`"):
                await client.call_tool("shop__delete_order", {"order_id": "A1001"})

            held = await client.call_tool("shop__create_refund", {"order_id": "A1001", "amount": 5, "reason": "late"})
            assert held.is_error and held.meta[RESULT]["status"] == "pending"
            call_id = held.meta[RESULT]["call_id"]
            reach(demo, "approvals", "approve", call_id)
            paid = await client.call_tool("get_call", {"call_id": call_id})
            assert not paid.is_error and paid.structured_content["paid"] == 5
            return call_id

    records = reach(demo, "audit", "show", asyncio.run(converse()))["records"]
    assert [record["event"] for record in records] == ["held", "intent", "outcome"]


@pytest.mark.parametrize("mode", VERSIONS)
@pytest.mark.usefixtures("extras")
def test_images_and_results_that_stray_from_their_schema_arrive(demo, mode):
    async def converse():
        async with connect(demo, "stdio", mode) as client:
            [photo] = (await client.call_tool("shop__photo", {})).content
            assert (photo.mime_type, base64.b64decode(photo.data)) == ("image/png", PHOTO)
            assert (await client.call_tool("shop__stock", {})).structured_content == {"result": {"count": 3}}
            strayed = await client.call_tool("shop__stock", {"count": "many"})
            assert strayed.structured_content == {"unchecked": {"count": "many"}}

    asyncio.run(converse())


@pytest.mark.parametrize("mode", VERSIONS)
def test_a_long_list_gives_way_to_a_search(demo, mode):
    with Path(demo["config"]).open("a") as settings:
        settings.write("search: { list_up_to: 2 }\n")

    async def converse():
        async with connect(demo, "stdio", mode) as client:
            listed = [tool.name for tool in (await client.list_tools()).tools]
            assert listed == ["search_tools", "call_tool", "get_call"]
            found = await client.call_tool("search_tools", {"query": "fetch the order with this number"})
            best = json.loads(found.content[0].text)["tools"][0]
            assert best["tool"]["inputSchema"]["required"] == ["order_id"]
            return await client.call_tool("call_tool", {"name": best["name"], "arguments": {"order_id": "A1001"}})

    assert asyncio.run(converse()).structured_content["item"] == "Kettle"


def test_a_missing_argument_is_asked_for_in_a_form(demo):
    async def answer(_, asked):
        assert asked.requested_schema["properties"]["order_id"]["type"] == "string"
        return ElicitResult(action="accept", content={"order_id": "A1002"})

    async def converse():
        async with connect(demo, "http", "auto", elicitation_callback=answer) as client:
            return await client.call_tool("shop__get_order", {})

    assert asyncio.run(converse()).structured_content["item"] == "Desk lamp"
