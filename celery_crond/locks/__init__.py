"""Lockers, their holders, and the verdict on whether a holder lives."""
