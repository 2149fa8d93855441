"""Trains or fine-tunes a prior of our own architecture."""
