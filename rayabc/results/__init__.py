"""The posterior dataset, and what can be read from it."""
