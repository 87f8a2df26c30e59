"""An MCP server, by the official SDK, that keeps a count and shows a picture."""

import itertools

from mcp.server.mcpserver import Image, MCPServer

server, counts = MCPServer("test"), itertools.count(1)


@server.tool()
def count() -> str:
    """Counts its calls."""
    return str(next(counts))


@server.tool()
def picture() -> Image:
    """Shows a picture."""
    return Image(data=b"hi", format="png")


server.run()
