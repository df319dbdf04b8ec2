"""The pages of docs/reference/."""

from pathlib import Path

from . import commands_page, errors_page, rest_page, settings_page
from .surface import ROOT, Surface

REWRITE = "REACH_BIN=target/debug/reach scripts/reference.py"


def render(surface: Surface) -> dict[Path, str]:
    pages = {
        "settings.md": settings_page.blocks(surface.schemas),
        "commands.md": commands_page.blocks(surface.commands),
        "rest.md": rest_page.blocks(surface.openapi),
        "errors.md": errors_page.blocks(surface.openapi),
    }
    notice = f"<!-- Generated from the code. To rewrite it: {REWRITE} -->"
    return {
        ROOT / "docs/reference" / name: "\n\n".join(filter(None, [notice, *blocks])) + "\n"
        for name, blocks in pages.items()
    }
