"""Runs GEPA or orchestrator on the search tasks of one task set."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import gepa
from gepa.adapters.default_adapter.default_adapter import ChatMessage, DefaultDataInst, EvaluationResult

import solver
from solver import EVALUATION_USD, MODEL, STATE_DIRECTORY, complete_chat, evaluate_cached
from tasks import SEARCH_COUNT, TASK_SETS

GEPA_EVALUATIONS = 100
GEPA_VALIDATION_COUNT = 30
# GEPA's default is 3. A reflection takes as long as 30 evaluations, so larger batches keep a run within its time.
GEPA_BATCH_SIZE = 5
MAX_REFLECTION_TOKENS = 200


@dataclass(frozen=True)
class Search:
    prompt: str
    evaluation_count: int
    reflection_count: int


def run_gepa(set_name: str, seed: int) -> Search:
    """Uses GEPA's default adapter."""
    task_set = TASK_SETS[set_name]
    tasks = task_set.generate_tasks()[:SEARCH_COUNT]
    tasks_by_input = {task["input"]: task for task in tasks}
    results: dict[tuple[str, str], dict[str, str | float]] = {}
    reflection_count = 0

    def solve_task(messages: list[ChatMessage]) -> str:
        result = evaluate_cached(messages[0]["content"], tasks_by_input[messages[1]["content"]])
        results[messages[1]["content"], str(result["output"])] = result
        return str(result["output"])

    def score_response(data: DefaultDataInst, response: str) -> EvaluationResult:
        result = results[data["input"], response]
        return EvaluationResult(float(result["score"]), str(result["feedback"]))

    def reflect_on(prompt: str) -> str:
        nonlocal reflection_count
        reflection_count += 1
        messages = [{"role": "user", "content": prompt}]
        return complete_chat(MODEL, messages, max_tokens=MAX_REFLECTION_TOKENS, seed=1000 * seed + reflection_count)[0]

    data = [DefaultDataInst(input=task["input"], answer=task["answer"], additional_context={}) for task in tasks]
    result = gepa.optimize(
        {"prompt": task_set.starting_prompt},
        trainset=data[GEPA_VALIDATION_COUNT:],
        valset=data[:GEPA_VALIDATION_COUNT],
        task_lm=solve_task,
        evaluator=score_response,
        reflection_lm=reflect_on,
        reflection_minibatch_size=GEPA_BATCH_SIZE,
        max_metric_calls=GEPA_EVALUATIONS,
        seed=seed,
    )
    return Search(result.best_candidate["prompt"], result.total_metric_calls, reflection_count)


def run_orchestrator(set_name: str, seed: int) -> Search:
    """Uses half of GEPA's evaluations and no held-out tasks, and returns the text of the search's best trial."""
    task_set = TASK_SETS[set_name]
    directory = STATE_DIRECTORY / f"study-{set_name}-{seed}"
    directory.mkdir(exist_ok=True)
    tasks = task_set.generate_tasks()[:SEARCH_COUNT]
    (directory / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    (directory / "space.yaml").write_text(json.dumps({"params": {"prompt": {"text": task_set.starting_prompt}}}))
    (directory / "orchestrator.yaml").write_text(json.dumps({"tune": {"reflector": {"max_tokens": MAX_REFLECTION_TOKENS}}}))

    def run_command(*arguments: str) -> bytes:
        environment = os.environ | {"ORCHESTRATOR_STORE": str(directory / "store.db")}
        return subprocess.check_output(["orchestrator", *arguments], cwd=directory, env=environment)

    budget = f"{GEPA_EVALUATIONS // 2 * EVALUATION_USD:.2f}usd"
    options = f"--tasks tasks.jsonl --space space.yaml --held-out 0 --parallel 1 --long-lived --json --budget {budget}"
    study = json.loads(run_command("tune", *options.split(), f"--model={MODEL}", f"--seed={seed}", "--", sys.executable, solver.__file__))
    run_command("archive", "use", str(study["best"]["trial"]), "--out", "params.json")
    evaluation_count = len(study["evaluations"])
    reflection_count = study["spending"]["spent"]["calls"] - evaluation_count
    return Search(json.loads((directory / "params.json").read_text())["prompt"], evaluation_count, reflection_count)
