"""MRI encoding operators."""
