"""What scripts/reference.py and the tests in tests/promises/ know of the public surface."""
