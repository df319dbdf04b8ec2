#!/usr/bin/env python3
"""Rewrites docs/reference/, and adds what is new to the snapshots in tests/promises/. REACH_BIN names the binary."""

import os
import sys
from pathlib import Path

from references import pages, promises
from references.surface import ROOT, Surface


def main() -> str | None:
    if len(sys.argv) > 1 or "REACH_BIN" not in os.environ:
        return f"Usage: {pages.REWRITE}"
    surface = Surface.of(Path(os.environ["REACH_BIN"]).absolute())
    for path, text in pages.render(surface).items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    broken = []
    for path, lines in promises.current(surface).items():
        promises.extend(path, lines)
        broken += [f"{path.relative_to(ROOT)}: {line}" for line in promises.broken(path, lines)]
    return "\n".join(["These were promised, and are gone:", *broken]) if broken else None


if __name__ == "__main__":
    sys.exit(main())
