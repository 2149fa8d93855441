"""Many cases in one run: finding them, sharing them out, resuming, and the report."""
