"""Runs shell commands and plain functions as jobs."""
