import numpy as np
import pytest

from marginstream import evolve

ALL_OPTIMIZERS = list(evolve.OPTIMIZERS)
ADAPTIVE_OPTIMIZERS = [name for name in ALL_OPTIMIZERS if name != "random"]


def evaluate_sphere(x):
    return -((x - 1.5) ** 2).sum()


def evaluate_rosenbrock(x):
    return -(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def evaluate_rastrigin(x):
    return -((x - 1) ** 2 - 10 * np.cos(2 * np.pi * (x - 1)) + 10).sum()


def make_space(gene_count, **options):
    return evolve.Space(np.full(gene_count, -5.0), np.full(gene_count, 5.0), **options)


def run_optimizer(name, objective, space, budget, seed=0, workers=1):
    return evolve.maximize(evolve.OPTIMIZERS[name](space, 30, seed), objective, budget, workers)


@pytest.mark.parametrize("name", ADAPTIVE_OPTIMIZERS)
@pytest.mark.parametrize(
    ("objective", "gene_count", "min_fitness"),
    [(evaluate_sphere, 6, -1e-3), (evaluate_rosenbrock, 2, -0.2), (evaluate_rastrigin, 3, -2.1)],
)
def test_standard_functions_are_maximised_to_near_their_optimum(name, objective, gene_count, min_fitness):
    optimum = run_optimizer(name, objective, make_space(gene_count), 4000)
    assert optimum.fitness > min_fitness
    assert optimum.fitness == objective(optimum.point)


def test_jde_finds_the_global_optimum_among_many_local_ones():
    assert run_optimizer("jde", evaluate_rastrigin, make_space(5), 9000).point == pytest.approx(
        np.ones(5), abs=0.01
    )


def test_random_search_samples_uniformly_within_the_bounds():
    optimizer = evolve.RandomSearch(make_space(2), 2000)
    optimizer.tell(np.zeros(len(optimizer.ask())))
    assert np.quantile(optimizer.ask(), [0, 0.25, 0.5, 1]) == pytest.approx([-5, -2.5, 0, 5], abs=0.25)
    assert run_optimizer("random", evaluate_sphere, make_space(2), 2000).fitness > -0.1


@pytest.mark.parametrize("name", ALL_OPTIMIZERS)
def test_the_result_depends_on_the_seed_but_not_on_the_worker_count(name):
    serial, threaded = (
        run_optimizer(name, evaluate_rastrigin, make_space(4), 200, workers=workers) for workers in (1, 3)
    )
    assert np.array_equal(serial.history, threaded.history)
    assert np.array_equal(serial.point, threaded.point)
    assert not np.array_equal(
        serial.point, run_optimizer(name, evaluate_rastrigin, make_space(4), 200, seed=1).point
    )


@pytest.mark.parametrize("name", ALL_OPTIMIZERS)
def test_maximize_evaluates_exactly_the_budget_of_feasible_points_with_the_starts_first(name):
    evaluated = []
    space = make_space(3, repair=np.sort, starts=np.array([[1.0, 2.0, 3.0]]))
    optimum = run_optimizer(name, lambda x: evaluated.append(x) or x.sum(), space, 101)
    assert len(evaluated) == len(optimum.history) == 101
    assert evaluated[0].tolist() == [1, 2, 3]
    assert np.abs(evaluated).max() <= 5
    assert (np.diff(evaluated) >= 0).all()
    assert (np.diff(optimum.history) >= 0).all()


@pytest.mark.parametrize("name", ALL_OPTIMIZERS)
@pytest.mark.parametrize("gene_count", [1, 250])
def test_nan_is_never_best_at_any_number_of_genes(name, gene_count):
    optimum = run_optimizer(name, lambda x: np.nan if x[0] > 0 else x[0], make_space(gene_count), 300)
    assert -1 < optimum.fitness <= 0


def test_tell_needs_a_pending_ask_and_one_value_per_point():
    optimizer = evolve.JDE(make_space(2), 5)
    with pytest.raises(ValueError, match="last ask"):
        optimizer.tell(np.zeros(5))
    assert np.array_equal(optimizer.ask(), optimizer.ask())
    with pytest.raises(ValueError, match="5 values"):
        optimizer.tell(np.zeros(4))
