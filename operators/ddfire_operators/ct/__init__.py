"""X-ray projectors and filtered back-projection."""
