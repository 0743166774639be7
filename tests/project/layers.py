"""The layers of the package, from the top."""

# A module imports from its own layer and from those after it. docs/architecture.md has this list.
LAYERS = """
    cli django web testing control beat alerts
    worker.hooks worker.startup worker.presence worker.jobs worker.locking worker.gate
    worker.stopping worker.keeper worker.wrapping worker.marks
    preflight sources broker locks store schedule runs signals settings adapters util errors
""".split()
