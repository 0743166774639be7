"""Warnings before a job's first run: what this host, the routes or the live workers lack."""
