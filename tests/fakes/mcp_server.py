"""A small MCP server that misbehaves on request: over stdio as a script, or over HTTP."""

import json
import os
import sys

TOOLS = [
    {"name": "who-am-i", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    *({"name": name, "inputSchema": {"type": "object"}} for name in ("hang", "die")),
    {
        "name": "draw",
        "inputSchema": {
            "type": "object",
            "properties": {"anything": True, "ink": {"oneOf": [{"$ref": "#/$defs/colour"}]}},
            "$defs": {"colour": {"type": "string"}},
        },
    },
]


def answer(message):
    """The reply to a JSON-RPC message, if it gets one."""
    params = message.get("params") or {}
    match message.get("method"), params.get("name"):
        case _ if "id" not in message:
            return None
        case "initialize", _:
            result = {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "stand-in", "version": "1"},
            }
        case "tools/list", _:
            first = {"tools": TOOLS[:1], "nextCursor": "rest"}
            result = {"tools": TOOLS[1:]} if params.get("cursor") else first
        case _, "who-am-i":
            about = {"pid": os.getpid(), "variables": sorted(os.environ)}
            result = {"content": [{"type": "text", "text": json.dumps(about)}]}
        case _, "draw":
            result = {"content": [{"type": "image", "mimeType": "image/png", "data": "UE5H"}]}
        case _, "hang":
            return None
        case _, "die":
            sys.exit(1)
        case _:
            error = {"code": -32601, "message": "Method not found"}
            return {"jsonrpc": "2.0", "id": message["id"], "error": error}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


if __name__ == "__main__":
    for line in sys.stdin:
        if reply := answer(json.loads(line)):
            print(json.dumps(reply), flush=True)
