import pytest
import torch
from dense import blank, flat, gap, matrix_of, posterior, white
from test_operators import OPERATORS

from ddfire_med import InputError, Problem
from ddfire_med.solvers import CGSense
from ddfire_med.solvers.data_step import conjugate_gradient, data_step


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("per_pixel", [False, True], ids=["one variance", "a variance map"])
def test_data_step_is_the_gaussian_posterior_mean(name, per_pixel, device):
    A = OPERATORS[name]((7, 6)).to(device)
    mean = white(blank(A, 2))
    y, noise_sigma = A(white(mean)), torch.tensor([0.4, 1.5])
    variance = 0.2 + torch.rand(mean.shape if per_pixel else (2, *[1] * len(A.image_shape)), device=device)
    result = data_step(Problem(A, y, noise_sigma), mean, variance, iterations=120)

    diagonal = flat(variance * torch.ones_like(mean) * (1 + 1j if mean.is_complex() else 1))
    for i in range(2):
        expected, _ = posterior(
            matrix_of(A, blank(A)), flat(y)[i], noise_sigma[i], flat(mean)[i], diagonal[i].diag()
        )
        assert gap(flat(result)[i], expected) < 2e-4


def test_a_spectrum_makes_iterations_needless():
    A = OPERATORS["matrix"]((7, 6))
    problem, variance = Problem(A, torch.randn(1, 20), 0.1), torch.ones(1, 1, 1, 1)
    expected, _ = posterior(A.matrix.double(), flat(problem.y), 0.1, flat(blank(A)), torch.eye(42).double())
    assert gap(flat(data_step(problem, blank(A), variance, iterations=1)), expected) < 1e-3


@pytest.mark.parametrize("name", ["parallel", "sense columns"])
def test_preconditioners_speed_up_cg(name):
    A = OPERATORS[name]((9, 9))
    target, ridge = white(blank(A)), 10 ** (4 * torch.rand(1, 1, 9, 9) - 1)

    def solve(preconditioner, iterations):
        return conjugate_gradient(lambda x: A.normal(x) + ridge * x, target, preconditioner, iterations)

    exact = solve(lambda x: x, 400)
    assert gap(solve(A.preconditioner(ridge), 15), exact) < 0.5 * gap(solve(lambda x: x, 15), exact)


def test_cg_keeps_samples_apart_and_survives_convergence():
    diagonal = torch.tensor([[1.0, 2, 3], [5, 5, 5], [1, 10, 100]])
    target = torch.tensor([[0.0, 0, 0], [1e9, 2e9, 3e9], [1e-6, 1e-6, 1e-6]])
    solution = conjugate_gradient(lambda x: diagonal * x, target, lambda x: x, 50)
    torch.testing.assert_close(solution, target / diagonal, atol=0, rtol=1e-5)


@pytest.mark.parametrize("name", ["fourier lines", "sense columns", "parallel"])
def test_noise_free_data_is_fitted(name):
    A = OPERATORS[name]((7, 6))
    y = A(white(blank(A)))
    assert gap(A(data_step(Problem(A, y, 0.0), blank(A), torch.ones(1, 1, 1, 1), 300)), y) < 2e-3


def test_cg_sense_is_ridge_regression():
    A = OPERATORS["sense columns"]((7, 6))
    y = A(white(blank(A)))
    expected, _ = posterior(
        matrix_of(A, blank(A)), flat(y), 0.3, flat(blank(A)), 0.25 * torch.eye(84).double()
    )
    assert gap(flat(CGSense(image_sigma=0.5)(Problem(A, y, 0.3))), expected) < 1e-4


@pytest.mark.parametrize(("y", "sigma"), [(torch.nan, 1), (1, -1), (1, torch.nan), (1, torch.ones(2))])
def test_a_problem_refuses_bad_numbers(y, sigma):
    with pytest.raises(InputError):
        Problem(OPERATORS["matrix"]((2, 2)), torch.ones(3, 20) * y, sigma)
