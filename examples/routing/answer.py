"""Answers one task with a chat model for each line of stdin, and prints its score."""

import json
import os
import sys
import urllib.request

# Assumed dollars for a million tokens, in proportion to the models' sizes.
PRICES = {"smollm2-1.7b": 0.17, "smollm2-135m": 0.0135}


def complete_chat(model: str, messages: list[dict[str, str]], **options: float) -> tuple[str, int]:
    """Returns the response of model at OPENAI_BASE_URL, and the call's token count."""
    body = json.dumps({"model": model, "messages": messages, **options}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as response:
        result = json.load(response)
    return result["choices"][0]["message"]["content"], result["usage"]["total_tokens"]


def evaluate_task(model: str, prompt: str, task: dict[str, str]) -> dict[str, str | float]:
    """Scores 1 if the response equals the task's answer, apart from letter case and surrounding punctuation."""
    messages = [{"role": "user", "content": f"{prompt}\n\nInput: {task['input']}"}]
    output, token_count = complete_chat(model, messages, temperature=0, max_tokens=5)
    is_correct = output.strip(" \n.\"'*").lower() == task["answer"].lower()
    return {
        "score": float(is_correct),
        "output": output,
        "feedback": "Correct." if is_correct else f'Wrong. The whole response should be "{task["answer"]}".',
        "cost_usd": token_count * PRICES[model] / 1e6,
    }


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        params = request["params"]
        print(json.dumps(evaluate_task(params["model"], params["prompt"], request["task"])), flush=True)
