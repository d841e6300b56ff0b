"""Compare stylecap's translator with Eole. docs/benchmarks.md describes the method."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import cyclopts
from eole_system import EoleSystem
from overhead import measure_overhead
from runs import TrainingResult, Workload
from stylecap_system import StylecapSystem
from ten_million import measure_ten_million_pairs

Part = Literal["small", "paper", "overhead", "ten-million", "hour"]

EOLE_MINUTES = 10
LEARNING_RATES = 2e-3, 4e-3, 8e-3
EOLE_LEARNING_RATES = {"small": (1e-3, 2e-3, 4e-3), "paper": LEARNING_RATES}
EOLE_HOUR_LEARNING_RATE = 1e-3  # the best of its three after 10 minutes
INITIAL_SMALL_STEPS = 200
BUDGET_GROWTH_FACTOR, MAX_BUDGET_INCREASES = 1.2, 6

PAPER_OVERRIDES = {
    "translator.micro_batches": 1,
    "translator.batch": 100,
    "translator.optimizer": "row_adam",
}
EMBEDDING_INIT = {"translator.head_start": 250_000}
SAMPLED_SOFTMAX = {"translator.sampled_softmax": 4000, "search.shortlist": 2000}
# For each variant: its overrides, and its initial budget as a fraction of Eole's steps.
PAPER_VARIANTS = {
    "sampled-embedding-init": (SAMPLED_SOFTMAX | EMBEDDING_INIT, 0.52),
    "exact-embedding-init": (EMBEDDING_INIT, 0.5),
    "exact": ({}, 0.85),
}


def main(*parts: Part, data: Path, work: Path, eole: Path) -> None:
    """Run the translation benchmarks, and print their results.

    Args:
        parts: The benchmarks to run. The default is all.
        data: The directory that holds {train,valid,test}.{zh,en}.
        work: The cache directory, from which the same command resumes after an interruption.
        eole: The `eole` executable.
    """
    data, work = data.resolve(), work.resolve()
    os.environ["STYLECAP_HOME"] = str(work / "home")
    small_workload, paper_workload = Workload(data, work, "small"), Workload(data, work, "paper")
    small_eole, paper_eole = EoleSystem(small_workload, eole), EoleSystem(paper_workload, eole)
    benchmarks = {
        "small": partial(compare_time_to_bleu, small_eole),
        "paper": partial(compare_time_to_perplexity, paper_eole),
        "overhead": partial(measure_overhead, small_workload),
        "ten-million": partial(measure_ten_million_pairs, small_workload),
        "hour": partial(compare_after_one_hour, small_eole),
    }
    for part in parts or get_args(Part):
        benchmarks[part]()


def compare_time_to_bleu(eole: EoleSystem) -> None:
    """Train `small` until it reaches the BLEU of `eole` on both `valid` and `test`."""
    eole_result, system = tune_eole(eole), StylecapSystem(eole.workload, "small")
    target = eole.translate(eole_result)

    def reaches_target(result: TrainingResult) -> bool:
        actual = system.translate(result)
        return actual.valid_bleu >= target.valid_bleu and actual.test_bleu >= target.test_bleu

    result = train_until_target(
        system,
        LEARNING_RATES,
        INITIAL_SMALL_STEPS,
        get_loss=lambda result: -system.translate(result).valid_bleu,
        reaches_target=reaches_target,
    )
    print_comparison("small, to Eole's BLEU", eole, eole_result, system, result)


def compare_time_to_perplexity(eole: EoleSystem) -> None:
    """Train each of `PAPER_VARIANTS` until it reaches the validation perplexity of `eole`."""
    eole_result = tune_eole(eole)
    learning_rates: Sequence[float] = LEARNING_RATES
    for name, (overrides, step_fraction) in PAPER_VARIANTS.items():
        system = StylecapSystem(eole.workload, name, PAPER_OVERRIDES | overrides)
        result = train_until_target(
            system,
            learning_rates,
            int(round(step_fraction * eole_result.steps, -1)),
            get_loss=lambda result: result.perplexity,
            reaches_target=lambda result: result.perplexity <= eole_result.perplexity,
        )
        print_comparison(f"paper, {name}, to Eole's perplexity", eole, eole_result, system, result)
        learning_rates = [result.learning_rate]  # the first, fastest variant selects it for all


def compare_after_one_hour(eole: EoleSystem) -> None:
    """Train both systems concurrently, on one core each, so that they see the same machine load."""
    system = StylecapSystem(eole.workload, "small")
    eole.prepare()
    with ThreadPoolExecutor() as pool:
        # Eole's step time is also measured with both cores busy.
        steps = max(pool.map(partial(eole.estimate_steps, 3600), (0, 1)))
        eole_future = pool.submit(eole.train, EOLE_HOUR_LEARNING_RATE, steps, core=0)
        future = pool.submit(system.train_for_minutes, 60, core=1)
    print_comparison("small, after an hour", eole, eole_future.result(), system, future.result())


def tune_eole(eole: EoleSystem) -> TrainingResult:
    """Return the run of `eole` with the best learning rate, and with the fastest run's timing.

    The runs do the same work, so their times differ only because the machine's speed drifts.
    """
    preset, steps = eole.workload.preset, eole.estimate_steps(60 * EOLE_MINUTES)
    results = [eole.train(learning_rate, steps) for learning_rate in EOLE_LEARNING_RATES[preset]]
    if preset == "paper":
        best = min(results, key=lambda result: result.perplexity)
    else:
        best = max(results, key=lambda result: eole.translate(result).valid_bleu)
    fastest = min(results, key=lambda result: result.training_seconds)
    return replace(
        best, training_seconds=fastest.training_seconds, tokens_per_second=fastest.tokens_per_second
    )


def train_until_target(
    system: StylecapSystem,
    learning_rates: Sequence[float],
    initial_steps: int,
    *,
    get_loss: Callable[[TrainingResult], float],
    reaches_target: Callable[[TrainingResult], bool],
) -> TrainingResult:
    """Return the first of increasingly long runs of `system` that satisfies `reaches_target`.

    The learning rate is the one of `learning_rates` with the lowest `get_loss` at `initial_steps`.
    """
    result = min((system.train(rate, initial_steps) for rate in learning_rates), key=get_loss)
    for _ in range(MAX_BUDGET_INCREASES):
        if reaches_target(result):
            return result
        steps = int(round(BUDGET_GROWTH_FACTOR * result.steps, -1))
        result = system.train(result.learning_rate, steps)
    raise SystemExit(f"{system.name} did not reach Eole's score in {result.steps} steps.")


def print_comparison(
    title: str,
    eole: EoleSystem,
    eole_result: TrainingResult,
    system: StylecapSystem,
    result: TrainingResult,
) -> None:
    """Print the training and translation measurements of both systems as a Markdown table."""
    eole_values = vars(eole_result) | vars(eole.translate(eole_result))
    values = vars(result) | vars(system.translate(result))
    del values["model_directory"]
    print(f"\n| {title} | Eole | stylecap | Ratio |\n|---|---|---|---|")
    for name, value in values.items():
        eole_value = eole_values[name]
        print(f"| {name} | {eole_value:.4g} | {value:.4g} | {value / eole_value:.2f} |")


if __name__ == "__main__":
    cyclopts.run(main)
