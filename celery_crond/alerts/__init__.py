"""Tells people and monitors what has happened: alerts, `MAILTO` mails and pings."""
