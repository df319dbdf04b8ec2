"""The checkout and its binary. Importing this makes the package in scripts/ importable."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REACH = Path(os.environ["REACH_BIN"]).absolute()

# In seconds. Only a test that fails waits this long.
PATIENCE = 120

sys.path.insert(0, str(ROOT / "scripts"))
