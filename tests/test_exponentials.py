"""Transition matrices and their gradients, at any speed and time, and shared between chains."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import generator
from processes import CYCLE, DEFECTIVE, JORDAN, dense, process
from scipy.linalg import expm, expm_frechet, null_space

from xrate.phylo.exponentials import Rescaled, Series, Spectral
from xrate.phylo.process import Process, share_decompositions

JUKES_CANTOR = np.full((4, 4), 1 / 3)
TIMES = np.array([0.0, 1e-4, 0.3, 2.5, 40.0])


def symmetric(size, seed):
    return dense(size, seed) + dense(size, seed).T


def assert_matches_scipy(exponential, rates, times=TIMES):
    size = len(rates)
    matrices = exponential.transitions(times)
    expected = [expm(generator(rates) * time) for time in times]
    np.testing.assert_allclose(matrices[:, :size, :size], expected, atol=1e-12)

    flows = np.zeros_like(matrices)
    flows[:, :size, :size] = np.random.default_rng(0).random((len(times), size, size))
    expected = np.zeros((size, size))
    for time, flow in zip(times, flows[:, :size, :size], strict=True):
        expected += time * expm_frechet(generator(rates).T * time, flow, compute_expm=False)
    gradient = exponential.gradient(exponential.project(times, flows))[:size, :size]
    used = generator(rates) != 0
    np.testing.assert_allclose(gradient[used], expected[used], rtol=1e-8)


@pytest.mark.parametrize("speed", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize(
    ("rates", "method"),
    [
        (JUKES_CANTOR, Spectral),
        (dense(4, 1), Spectral),
        (dense(20, 2), Spectral),
        (CYCLE + 0.01, Spectral),
        (dense(5, 3), Spectral),
        (JORDAN, Series),
        (DEFECTIVE, Series),
        (dense(61, 4), Series),
    ],
)
def test_exponential_and_its_gradient_match_scipy_in_any_unit_of_time(rates, method, speed):
    exponential = process(rates * speed).exponential
    assert isinstance(exponential, method)
    assert_matches_scipy(exponential, rates * speed, TIMES / speed)


def test_rates_of_very_different_sizes_keep_their_relative_accuracy():
    rates = np.array([[0, 1e6, 0, 0], [1e6, 0, 1e-9, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
    (matrix,) = process(rates).exponential.transitions(np.array([1.0]))
    assert matrix[0, 2] == pytest.approx(0.5e-9, rel=1e-5, abs=0)


@pytest.fixture(params=[-4e-16, 4e-16], ids=["rounded down", "rounded up"])
def other_rounding(request, monkeypatch):
    """LAPACK as on another processor: every eigenvalue is off in its last bits, those of zero included."""

    def perturbed(solve):
        def solver(matrix):
            values, vectors = solve(matrix)
            return values + request.param * np.abs(values).max(), vectors

        return solver

    monkeypatch.setattr(np.linalg, "eigh", perturbed(np.linalg.eigh))
    monkeypatch.setattr(np.linalg, "eig", perturbed(np.linalg.eig))


@pytest.mark.usefixtures("other_rounding")
@pytest.mark.parametrize("speed", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize(
    ("rates", "method"),
    [(JUKES_CANTOR, Spectral), (symmetric(5, 1), Spectral), (CYCLE + 0.01, Spectral), (DEFECTIVE, Series)],
)
def test_any_amount_of_time_ends_in_the_stationary_distribution(rates, method, speed):
    size = len(rates)
    exponential = process(rates * speed).exponential
    assert isinstance(exponential, method)
    times = np.array([1e3, 1e15, 1e20, 1e100]) / speed
    matrices = exponential.transitions(times)
    (stationary,) = null_space(generator(rates).T).T
    stationary /= stationary.sum()
    np.testing.assert_allclose(matrices[:, :size, :size], np.tile(stationary, (len(times), size, 1)), rtol=1e-12)

    # The gradient of one row's sum, on the diagonal, is the expected dwell time in each state.
    flows = np.zeros_like(matrices[-1:])
    flows[0, 0, :size] = 1.0
    dwell_times = exponential.gradient(exponential.project(times[-1:], flows)).diagonal()[:size]
    np.testing.assert_allclose(dwell_times, stationary * times[-1], rtol=1e-9)


@pytest.mark.usefixtures("other_rounding")
@pytest.mark.parametrize("slow", [0.0, 1e-24, 1e-16, 1e-8, 1e-4])
def test_two_pairs_of_states_mix_at_their_own_slow_rate(slow):
    fast = 1e12
    rates = fast * np.array([[0, 1, slow, 0], [1, 0, 0, slow], [slow, 0, 0, 1], [0, slow, 1, 0]])
    times = np.geomspace(1e2, 1e100, 50) / fast
    crossed = process(rates).exponential.transitions(times)[:, 0, 2:].sum(axis=1)
    np.testing.assert_allclose(crossed, -np.expm1(-2 * slow * fast * times) / 2, rtol=1e-7)


@pytest.mark.usefixtures("other_rounding")
def test_probabilities_that_decay_keep_their_relative_accuracy():
    one_way = np.zeros((4, 4))
    one_way[0, 1:] = 1 / 3
    (matrix,) = process(one_way).exponential.transitions(np.array([200.0]))
    assert np.log(matrix[0, 0]) == pytest.approx(-200)
    (matrix,) = process(JUKES_CANTOR, 1.1 * JUKES_CANTOR).exponential.transitions(np.array([2000.0]))
    assert np.log(matrix[0].sum()) == pytest.approx(-200)


@pytest.mark.parametrize("rates", [symmetric(4, 1), CYCLE + 0.01, dense(61, 2)], ids=["real", "complex", "series"])
def test_multiples_of_a_chain_share_its_decomposition(rates):
    unrelated = dense(len(rates), 9)
    nearly = rates.copy()
    nearly[0, 1] *= 1 + 1e-11
    all_rates = [0 * rates, 0.3 * rates, unrelated, 1e-7 * rates, nearly, 7 * rates, 2 * unrelated]
    processes = [process(each) for each in all_rates]
    share_decompositions(processes)
    for number in reversed(range(len(processes))):
        assert_matches_scipy(processes[number].exponential, all_rates[number])
    exponentials = [each.exponential for each in processes]
    lenders = {
        number: exponentials.index(each.original)
        for number, each in enumerate(exponentials)
        if isinstance(each, Rescaled)
    }
    assert lenders == {3: 1, 5: 1, 6: 2}


def test_sharing_looks_at_the_generator_and_not_at_how_it_was_listed():
    rates = dense(4, 1)
    pairs = np.array(np.nonzero(1 - np.eye(4)))[:, ::-1]
    listed_backwards = Process(np.array([0.7, 0.1, 0.1, 0.1]), pairs, 2 * rates[tuple(pairs)], 2 * rates[tuple(pairs)])
    leaking = process(rates, 1.1 * rates)
    share_decompositions([process(rates), listed_backwards, leaking])
    assert listed_backwards.exponential.factor == pytest.approx(2)
    assert isinstance(leaking.exponential, Series)


def test_sharing_builds_only_the_generators_that_are_needed():
    processes = [process(dense(4, seed)) for seed in range(300)] + [process(3 * dense(4, 7))]
    share_decompositions(processes)

    def built():
        return [number for number, each in enumerate(processes) if "generator" in vars(each._matrix)]

    assert built() == []
    assert isinstance(processes[-1].exponential, Rescaled)
    assert built() == [7, 300]


def test_shared_chains_give_the_same_bits_on_threads_and_after_pickling():
    processes = [process(speed * dense(20, 1)) for speed in np.geomspace(0.01, 10, 16)]
    share_decompositions(processes)
    copies = pickle.loads(pickle.dumps(processes))
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda each: each.exponential.transitions(TIMES), reversed(copies)))
    np.testing.assert_array_equal(threaded[::-1], [each.exponential.transitions(TIMES) for each in processes])


def test_shared_chains_are_freed_without_the_collector():
    processes = [process(JUKES_CANTOR), process(2 * JUKES_CANTOR)]
    share_decompositions(processes)
    decomposition = weakref.ref(processes[1].exponential.original)
    gc.disable()
    try:
        del processes
        assert decomposition() is None
    finally:
        gc.enable()
