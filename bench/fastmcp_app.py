"""A FastMCP server with one tool, set up for speed: fastmcp_app.py HOST PORT UPSTREAM TOOL"""

# These packages are only in the peers' virtual environment.
# mypy: disable-error-code="import-not-found"

import sys

import aiohttp
import uvloop
from fastmcp import FastMCP


async def main(host: str, port: str, upstream: str, tool: str) -> None:
    async with aiohttp.ClientSession(upstream, raise_for_status=True) as client:

        async def get_order(number: str) -> str:
            """Fetch one order by its number."""
            async with client.get(f"/orders/{number}") as reply:
                return str(await reply.text())

        server = FastMCP("shop")
        # Text without an output schema is neither parsed, validated nor sent twice.
        server.tool(get_order, name=tool, output_schema=None)
        await server.run_http_async(
            host=host,
            port=int(port),
            stateless_http=True,
            json_response=True,
            show_banner=False,
            uvicorn_config={"http": "httptools", "access_log": False},
        )


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
