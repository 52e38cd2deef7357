"""Choosing channels, their weights and C by cross-validation on cached distance matrices."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from chiedge_calibration.average_precision import Cases, Curve, leaning, mean_ap
from chiedge_calibration.matching import Floats
from chiedge_runtime.classifier.channels import Channel, Source
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels.tables import F32
from chiedge_training.classifier.multichannel import FLAT_C, Choice, Examples
from chiedge_training.parallel import run_tasks
from chiedge_training.stages import Stages

POPULATION, NEWCOMERS, TOURNAMENT = 14, 3, 6
SPREAD, MUTATION = 0.6, 0.3  # of a gene, which is a logarithm; the share of genes that mutate
AVERAGED = 3  # a class takes the mean of its best genomes: the very best is partly luck
WORTH = 0.001  # the mAP that a source or a grid must add, to pay for itself

Judge = Callable[[str, Sequence[Choice]], list[list[Curve]]]


def _scores(kernel: F32, examples: Examples, c: float) -> Floats:
    return examples.out_of_fold(kernel, c, range(examples.shown.shape[1]))


def cross_validation(
    distances: Sequence[F32], cases: Cases, examples: Examples, stages: Stages
) -> Judge:
    """A function from a stage's name and some choices to each choice's curves, for all classes."""

    def judge(name: str, choices: Sequence[Choice]) -> list[list[Curve]]:
        def compute() -> Any:
            tasks = ((each.kernel(distances), examples, each.c) for each in choices)
            return ({"scores": own} for own in run_tasks(name, _scores, tasks, len(choices)))

        return [cases.curves(cases.pick(own["scores"])) for own in stages.keep(name, compute)]

    return judge


def cost_ms(channels: Sequence[Channel], costs: Mapping[str, float]) -> float:
    """A sampler's time is paid once, however many channels use it, and so is a source's."""
    parts = {part for each in channels for part in (each.sampler, str(each.source))}
    return sum(costs[part] for part in sorted(parts))


def within_budget(
    channels: Sequence[Channel], costs: Mapping[str, float], budget_ms: float, judge: Judge
) -> list[Channel]:
    """Drop what loses the least mAP for the time that it saves, until the rest fits the budget.

    After that, whatever adds next to nothing goes too. A sampler, a source or a grid goes at once.
    """
    least = min(cost_ms([each], costs) for each in channels)
    if least > budget_ms:
        raise ChiedgeError(
            f"no channel fits in {budget_ms:g} ms: the cheapest takes {least:.2f} ms here; "
            "try a smaller image_size"
        )
    kept = list(channels)
    for step in itertools.count(1):
        over = cost_ms(kept, costs) > budget_ms
        parts: list[str | Source] = [part for each in kept for part in (each.sampler, each.source)]
        parts += [each.grid for each in kept if not over]
        rests = dict.fromkeys(
            tuple(c for c in kept if part not in (*c, c.source)) for part in parts
        )
        options = [own for own in rests if any(cost_ms([c], costs) <= budget_ms for c in own)]
        if not options:
            break
        choices = [Choice.flat([each in own for each in channels]) for own in (kept, *options)]
        now, *after = map(mean_ap, judge(f"dropping channels {step}", choices))
        loss = now - np.array(after)
        saved = cost_ms(kept, costs) - np.array([cost_ms(own, costs) for own in options])
        if not over and loss.min() >= WORTH:
            break
        kept = list(options[np.argmin(loss / (saved + 1e-9) if over else loss)])
    return kept


def evolve(
    channels: Sequence[Channel], used: Sequence[bool], generations: int, seed: int, judge: Judge
) -> list[Choice]:
    """Each class's weights and C, by the slides' genetic algorithm.

    As there, a genome has a gene for each sampler, descriptor and grid, and one for C. Every genome
    is judged for all classes at once, and each child's parents are chosen for one class.
    """
    parts = sorted({part for each in channels for part in each})
    has = np.array([[part in each for part in parts] for each in channels])
    random, flat = np.random.default_rng([seed, 8]), np.array(Choice.flat(used).weights)

    def choice(genome: Floats) -> Choice:
        weights = flat * np.exp(has @ genome[:-2])
        weights *= np.exp(genome[-2]) / weights.sum()  # one more gene holds their sum
        return Choice(tuple(weights.tolist()), FLAT_C * float(np.exp(2 * genome[-1])))

    def child(fitness: Floats) -> Floats:
        own = fitness[:, random.integers(fitness.shape[1])]
        rivals = random.integers(len(pool), size=(2, TOURNAMENT))
        mother, father = pool[rivals[[0, 1], own[rivals].argmax(1)]]
        crossed, mutated = random.random((2, len(mother)))
        change = (mutated < MUTATION) * random.normal(0, SPREAD, len(mother))
        result: Floats = np.where(crossed < 0.5, mother, father) + change
        return result

    pool, trials = np.zeros((0, len(parts) + 2)), list[list[Curve]]()
    for generation in range(generations):
        genomes = random.normal(0, SPREAD, (POPULATION, pool.shape[1]))
        if generation:
            fitness = leaning(trials)
            genomes[NEWCOMERS:] = [child(fitness) for _ in genomes[NEWCOMERS:]]
        else:
            genomes[0] = 0  # the flat weights
        trials += judge(f"generation {generation + 1}", [choice(each) for each in genomes])
        pool = np.r_[pool, genomes]
    best = np.argsort(-leaning(trials), axis=0, kind="stable")[:AVERAGED]
    return [choice(genome) for genome in pool[best].mean(0)]
