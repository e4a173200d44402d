#!/usr/bin/env bash
# Tunes the model and the prompt of answer.py on the local models. Arguments are added to those of tune.
set -euo pipefail
cd "$(dirname "$0")"
exec ../../scripts/local-model.sh smollm2-135m smollm2-1.7b -- \
	orchestrator tune --tasks tasks.jsonl --space space.yaml --propose examples --trials 6 --held-out 100 \
	--parallel 1 --long-lived "$@" -- python3 answer.py
