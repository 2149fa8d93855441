"""Other methods, for comparison on our operators and priors. `docs/evaluate.md` says how they were tuned."""
