"""The benchmark that `scripts/bench` runs. All of its traffic stays on loopback."""
