"""A small web shop's periodic work. `make demo` runs it."""
