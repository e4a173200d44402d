#!/usr/bin/env bash
# Tunes one prompt with GEPA and with orchestrator, on the local model. It takes over an hour, and resumes.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly environment=${XDG_CACHE_HOME:-$HOME/.cache}/orchestrator-bench/gepa
export BENCH_STATE=${BENCH_STATE:-$environment-state} PATH=$PWD/bin:$PATH PYTHONDONTWRITEBYTECODE=1

# GEPA has no release for Python 3.15.
[[ -d $environment ]] || micromamba create --yes --quiet --prefix "$environment" --channel conda-forge python=3.14 pip >&2
"$environment/bin/pip" install --quiet gepa==0.1.4 >&2
mkdir -p "$BENCH_STATE"
make build >&2
exec scripts/local-model.sh smollm2-1.7b -- "$environment/bin/python" bench/gepa/compare.py
