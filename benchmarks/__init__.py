"""Measurements for `docs/benchmarks.md`. Run them with `./dev bench [NAME...]`."""
