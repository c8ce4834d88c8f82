"""Autofocus: one file for each method. `methods.py` holds their table and the entry point."""
