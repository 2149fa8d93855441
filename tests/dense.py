"""Dense linear algebra in double precision, over real components: the oracle for operators and solvers."""

import torch


def flat(x):
    """(batch, ...) as (batch, real components)."""
    return (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).flatten(1).double().cpu()


def matrix_of(function, like):
    """The real matrix of a linear function of tensors like `like`, which has a batch of one."""
    basis = torch.eye(flat(like).shape[1], device=like.device)
    if like.is_complex():
        basis = torch.view_as_complex(basis.unflatten(1, (-1, 2)))
    return flat(function(basis.to(like.dtype).reshape(-1, *like.shape[1:]))).T


def blank(operator, batch=1):
    return torch.zeros(batch, *operator.image_shape, dtype=operator.dtype, device=operator.device)


def white(like):
    """Unit variance in each real component."""
    return torch.randn_like(like) * (2**0.5 if like.is_complex() else 1)


def posterior(matrix, y, noise_sigma, mean, covariance):
    """The mean and covariance of a Gaussian x, given y = matrix x + noise. Rows of `y` are samples."""
    gain = (
        covariance
        @ matrix.T
        @ torch.linalg.inv(matrix @ covariance @ matrix.T + noise_sigma**2 * torch.eye(len(matrix)))
    )
    return mean + (y - mean @ matrix.T) @ gain.T, covariance - gain @ matrix @ covariance


def gap(value, expected):
    value, expected = (torch.as_tensor(x).cpu() for x in (value, expected))
    return float((value - expected).norm() / expected.norm())
