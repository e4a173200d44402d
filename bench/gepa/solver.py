"""The solver that both optimizers tune. As a program, it is the long-lived command of `orchestrator tune`."""

import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples" / "routing"))

from answer import complete_chat, evaluate_task
from tasks import Task

__all__ = ["EVALUATION_USD", "MODEL", "STATE_DIRECTORY", "complete_chat", "evaluate_cached"]

MODEL = "smollm2-1.7b"
# Every evaluation reports this cost, so that a budget in dollars is a number of evaluations.
EVALUATION_USD = 0.01
STATE_DIRECTORY = Path(os.environ["BENCH_STATE"])


def evaluate_cached(prompt: str, task: Task) -> dict[str, str | float]:
    """Evaluates each pair of prompt and task once. The temperature is 0, and callers still count a repeated evaluation."""
    key = json.dumps([prompt, task["input"]])
    with closing(sqlite3.connect(STATE_DIRECTORY / "evaluations.db", timeout=60, autocommit=True)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, result TEXT)")
        if row := database.execute("SELECT result FROM results WHERE key = ?", [key]).fetchone():
            return json.loads(row[0])
        result = evaluate_task(MODEL, prompt, task) | {"cost_usd": EVALUATION_USD}
        database.execute("INSERT OR IGNORE INTO results VALUES (?, ?)", [key, json.dumps(result)])
        return result


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(evaluate_cached(request["params"]["prompt"], request["task"])), flush=True)
