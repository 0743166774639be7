"""Where jobs come from: the configuration, crontab files, and entries in the store."""
