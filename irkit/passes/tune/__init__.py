"""Passes that make a program faster. They change no result, but for the order in which floats are summed."""
