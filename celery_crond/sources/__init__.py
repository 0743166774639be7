"""Where jobs come from: the configuration, crontabs, the store, sources and other schedulers."""
