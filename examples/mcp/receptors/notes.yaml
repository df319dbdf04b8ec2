id: notes
type: mcp
command: [python3, server.py]
operations:
  - id: search
    level: read
  - id: add
