"""An MCP server on stdio with one tool, which tells how often this process has served it."""

from mcp.server import MCPServer

server = MCPServer("counter")
calls = []


@server.tool()
def count(word: str) -> str:
    calls.append(word)
    return f"{word} {len(calls)}"


if __name__ == "__main__":
    server.run()
