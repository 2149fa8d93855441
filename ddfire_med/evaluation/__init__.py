"""Simulated measurements, image metrics and the demonstration."""
