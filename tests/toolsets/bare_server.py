"""An MCP server on stdio that says who it is. It imports no SDK, so it starts at once."""

import json
import os
import sys

for line in sys.stdin:
    request = json.loads(line)
    text = f"{os.environ.get('TOKEN')} {os.getpid()}"
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "bare", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": text}]},
    }.get(request["method"])
    if "id" in request:
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        body = {"result": result} if result else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
