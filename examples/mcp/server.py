"""An MCP server that keeps notes for as long as it runs."""

from mcp.server import MCPServer

server = MCPServer("notes")
notes = ["退款三天内到账。", "Orders over 99 ship free."]


@server.tool()
def search(words: str) -> list[str]:
    """Find the notes that hold these words."""
    return [note for note in notes if words.lower() in note.lower()]


@server.tool()
def add(text: str) -> int:
    """Add a note, and give its number."""
    notes.append(text)
    return len(notes)


server.run()
