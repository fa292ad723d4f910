"""Calling the user's simulator: its random streams, its output and its failures."""
