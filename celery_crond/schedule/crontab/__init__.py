"""The text of a crontab file: its lines, their time fields and options, and what names a line."""
