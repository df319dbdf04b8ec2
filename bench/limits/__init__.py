"""The loads of the part limits, and the project that they meet."""
