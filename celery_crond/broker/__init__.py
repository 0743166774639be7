"""Connections to the broker that never hang, and never drop a message without an error."""
