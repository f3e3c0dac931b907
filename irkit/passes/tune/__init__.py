"""Passes that change no result and make a program faster."""
