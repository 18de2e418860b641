"""An MCP server that stands in for an airline's loyalty programme."""

import os

from mcp.server.mcpserver import MCPServer


def miles() -> str:
    """How miles are earned."""
    return f"The programme with the key {os.environ['LOYALTY_KEY'][:4]}... gives a mile a dollar."


if __name__ == "__main__":
    server = MCPServer("loyalty")
    server.add_tool(miles)
    server.run()
