"""The command line, a thin layer on `Control`."""
