"""Each part takes a `Run`, measures one thing, and gives a `Section` of the report."""
