"""Prints the held-out scores of the prompts that GEPA and orchestrator find, as a Markdown table."""

import json
import math
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from statistics import fmean, stdev

from optimizers import Search, run_gepa, run_orchestrator
from solver import STATE_DIRECTORY, evaluate_cached
from tasks import SEARCH_COUNT, TASK_SETS

SEEDS = (1, 2, 3)
EXAMPLES = re.compile(r"\n*<example>.*</example>(\n\nRespond with the .+? only\.)?", re.DOTALL)


def load_or_search(run_search: Callable[[str, int], Search], set_name: str, seed: int) -> Search:
    path = STATE_DIRECTORY / f"{run_search.__name__.removeprefix('run_')}-{set_name}-{seed}.json"
    if not path.exists():
        with redirect_stdout(sys.stderr):
            path.write_text(json.dumps(asdict(run_search(set_name, seed))))
    return Search(**json.loads(path.read_text()))


def score_held_out(set_name: str, prompt: str) -> list[float]:
    """Returns 100 or 0 for each held-out task."""
    return [100 * float(evaluate_cached(prompt, task)["score"]) for task in TASK_SETS[set_name].generate_tasks()[SEARCH_COUNT:]]


def format_gain(runs: list[list[float]], references: list[list[float]]) -> str:
    """Returns the mean paired gain over the seeds, with its 95% interval over the held-out tasks."""
    gains = [fmean(scores) - fmean(reference) for scores, reference in zip(zip(*runs), zip(*references), strict=True)]
    return f"{fmean(gains):+.1f} ± {1.98 * stdev(gains) / math.sqrt(len(gains)):.1f}"


def main() -> None:
    print("| tasks | seed | start | GEPA | evaluations, reflections | ours | evaluations, reflections | ours without examples |")
    print("|---" * 8 + "|")
    scores: dict[str, list[list[list[float]]]] = {name: [] for name in TASK_SETS}
    for seed in SEEDS:
        for name, task_set in TASK_SETS.items():
            peer, ours = load_or_search(run_gepa, name, seed), load_or_search(run_orchestrator, name, seed)
            prompts = task_set.starting_prompt, peer.prompt, ours.prompt, EXAMPLES.sub("", ours.prompt)
            scores[name].append([score_held_out(name, prompt) for prompt in prompts])
            start, peer_score, our_score, instructions = (f"{fmean(values):.0f}" for values in scores[name][-1])
            peer_usage, our_usage = (f"{search.evaluation_count}, {search.reflection_count}" for search in (peer, ours))
            print(f"| {name} | {seed} | {start} | {peer_score} | {peer_usage} | {our_score} | {our_usage} | {instructions} |", flush=True)

    print("\n| gain in points | GEPA over start | ours over start | ours over GEPA | from instructions | from examples |")
    print("|---" * 6 + "|")
    for name, runs in scores.items():
        start, peer, ours, instructions = (list(column) for column in zip(*runs))
        pairs = (peer, start), (ours, start), (ours, peer), (instructions, start), (ours, instructions)
        print(f"| {name} | " + " | ".join(format_gain(*pair) for pair in pairs) + " |")


if __name__ == "__main__":
    main()
