"""The only code that knows Redis keys. Each atomic step is one file in `lua/`."""
