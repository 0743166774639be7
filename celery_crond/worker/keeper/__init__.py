"""The process beside a worker that renews leases and cleans up after dead holders."""
