"""Other libraries' diffusion models as priors. Each library is imported only when it is used."""
