"""An MCP server that notes what it does in a folder: `till.py FOLDER`."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations


def build(folder):
    server = MCPServer("till")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
    def pay(cents: int) -> str:
        if cents < 0:
            raise ToolError("no negative amounts")
        with (folder / "paid").open("a") as paid:
            paid.write(f"{cents}\n")
        if cents == 13:
            os._exit(1)
        return f"paid {cents}"

    return server


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with (folder / "pids").open("a") as pids:
        pids.write(f"{os.getpid()}\n")
    build(folder).run()
