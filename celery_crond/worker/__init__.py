"""What runs on a worker: the gate, the decorators, shell and call jobs."""
