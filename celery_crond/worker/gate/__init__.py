"""Lets each scheduled run start once, and records how it ended."""
