"""Model choice: how probable each of several models is."""
