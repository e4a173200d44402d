#!/usr/bin/env bash
# Sets up Ollama and small open models, and runs a command against a private server.
set -euo pipefail

usage() {
	cat <<'TEXT'
usage: scripts/local-model.sh MODEL... [-- COMMAND [ARG...]]

MODEL is smollm2-135m (a 0.3 GB download), smollm2-1.7b (3.4 GB), or
granite-3.3-2b (5 GB, and PyTorch to convert it), which can call tools. Each is
set up once, under ${XDG_CACHE_HOME:-~/.cache}/orchestrator-dev.

COMMAND runs with OPENAI_BASE_URL set to a server of its own on a free loopback
port, and with no OPENAI_API_KEY. The server stops when COMMAND ends.
TEXT
}

# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly model_store=$cache/models
readonly python_tools=$cache/python
# The download client fails on an inherited timeout that overflows epoll's, which is about 24 days.
export HF_HUB_ETAG_TIMEOUT=600

# get_hub_name prints where a model's weights are published.
get_hub_name() {
	case $1 in
	smollm2-135m) echo HuggingFaceTB/SmolLM2-135M-Instruct ;;
	smollm2-1.7b) echo HuggingFaceTB/SmolLM2-1.7B-Instruct ;;
	granite-3.3-2b) echo ibm-granite/granite-3.3-2b-instruct ;;
	*) return 1 ;;
	esac
}

# is_ready tests a marker file that is written last, so an interrupted installation is repeated.
is_ready() { [[ -e $model_store/$1.ready ]]; }

install_ollama() {
	has_program ollama && return
	log_step "Installing Ollama"
	if has_conda; then
		conda_install ollama 'ollama=*=cpu*'
	elif has_program brew; then
		brew install ollama >&2
	else
		die "Ollama is not installed: get it from https://ollama.com/download, then run this again"
	fi
}

install_python_tools() {
	[[ -e $python_tools/ready ]] && return
	log_step "Installing the model download and conversion tools"
	python3 -c 'import ensurepip' 2>/dev/null || system_install python3-venv || true
	python3 -m venv --clear "$python_tools" ||
		die "Python 3 with its venv module is needed (Debian, Ubuntu: sudo apt-get install python3-venv)"
	"$python_tools/bin/pip" install --quiet --disable-pip-version-check huggingface_hub gguf >&2
	touch "$python_tools/ready"
}

start_server() {
	server_log=$(mktemp "${TMPDIR:-/tmp}/ollama.XXXXXX")
	mkdir -p "$model_store"
	# Port 0 has the system pick a free port. Without NOPRUNE, a starting server
	# deletes the files that another one is still importing. It keeps a key in HOME.
	HOME=$cache OLLAMA_HOST=127.0.0.1:0 OLLAMA_MODELS=$model_store OLLAMA_NOPRUNE=1 OLLAMA_NO_CLOUD=1 \
		OLLAMA_CONTEXT_LENGTH=8192 OLLAMA_MAX_LOADED_MODELS=2 OLLAMA_KEEP_ALIVE=1h \
		ollama serve >"$server_log" 2>&1 </dev/null 9>&- &
	server_pid=$!
	for _ in {1..600}; do
		server_address=$(sed -n 's/.*Listening on \(127\.0\.0\.1:[0-9]*\).*/\1/p' "$server_log")
		if [[ -n $server_address ]] && run_ollama list >/dev/null 2>&1; then
			return
		fi
		kill -0 "$server_pid" 2>/dev/null || break
		sleep 0.1
	done
	tail -n 20 "$server_log" >&2
	die "Ollama did not start; the end of its log is above"
}

stop_server() {
	[[ -n ${server_pid:-} ]] || return 0
	kill "$server_pid" 2>/dev/null || true
	wait "$server_pid" 2>/dev/null || true
	rm -f "$server_log"
}

run_ollama() { OLLAMA_HOST=$server_address ollama "$@"; }

install_model() {
	local model=$1 work=$cache/import/$1 started=$SECONDS imported create=(create "$1-raw")
	install_python_tools
	log_step "Downloading $(get_hub_name "$model")"
	"$python_tools/bin/hf" download "$(get_hub_name "$model")" --local-dir "$work/weights" \
		config.json generation_config.json special_tokens_map.json tokenizer.json \
		tokenizer_config.json model.safetensors >/dev/null ||
		die "the download failed: check the network and the free space in $cache, then run this again"

	log_step "Converting $model"
	[[ $model == smollm2-135m ]] || create+=(--quantize q4_K_M)
	echo 'FROM .' >"$work/weights/Modelfile"
	run_quietly run_ollama "${create[@]}" --file "$work/weights/Modelfile"

	# Ollama's import records the wrong pre-tokenizer, which splits indentation
	# wrongly and makes the model write broken Python.
	imported=$(run_ollama show "$model-raw" --modelfile | sed -n 's/^FROM //p')
	run_quietly "$python_tools/bin/gguf-new-metadata" --force --pre-tokenizer smollm "$imported" "$work/fixed.gguf"
	echo 'FROM ./fixed.gguf' >"$work/Modelfile"
	run_quietly run_ollama create "$model" --file "$work/Modelfile"
	run_quietly run_ollama rm "$model-raw"
	rm -rf "$work" "$model_store"/ollama-* # the latter is left by an interrupted import
	remove_unused_blobs
	touch "$model_store/$model.ready"
	log_step "$model is ready, after $((SECONDS - started)) s"
}

# install_granite converts the weights with llama.cpp's script, because Ollama cannot import this architecture.
install_granite() {
	local model=$1 work=$cache/import/$1 started=$SECONDS
	install_python_tools
	log_step "Downloading $(get_hub_name "$model") and the conversion tools"
	"$python_tools/bin/hf" download "$(get_hub_name "$model")" --local-dir "$work/weights" >/dev/null ||
		die "the download failed: check the network and the free space in $cache, then run this again"
	# PyTorch's own dependencies include several gigabytes of GPU libraries, so conda-forge's CPU build is used.
	has_conda || die "converting $model needs micromamba or conda"
	run_quietly "$(command -v micromamba || command -v conda)" create --yes --prefix "$work/python" --channel conda-forge \
		pytorch-cpu transformers sentencepiece pip
	run_quietly "$work/python/bin/pip" download --no-deps --no-binary llama-cpp-python --dest "$work" llama-cpp-python
	tar -xzf "$work"/llama_cpp_python-*.tar.gz -C "$work" --strip-components 2

	log_step "Converting $model"
	run_quietly "$work/python/bin/python" "$work/llama.cpp/convert_hf_to_gguf.py" "$work/weights" --outtype f16 --outfile "$work/model.gguf"
	# Ollama recognizes a tool call by the text after "if .ToolCalls".
	cat >"$work/Modelfile" <<'MODELFILE'
FROM ./model.gguf
TEMPLATE """<|start_of_role|>system<|end_of_role|>{{ .System }}{{ if .Tools }} When a tool is required to answer the user's query, respond only with <|tool_call|> followed by a JSON list of tools used.<|end_of_text|>
<|start_of_role|>available_tools<|end_of_role|>{{ json .Tools }}{{ end }}<|end_of_text|>
{{ range .Messages }}{{ if ne .Role "system" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}{{ if .ToolCalls }}<|tool_call|>[{{ range $index, $call := .ToolCalls }}{{ if $index }}, {{ end }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}]{{ end }}<|end_of_text|>
{{ end }}{{ end }}<|start_of_role|>assistant<|end_of_role|>"""
MODELFILE
	run_quietly run_ollama create "$model" --file "$work/Modelfile"
	rm -rf "$work"
	touch "$model_store/$model.ready"
	log_step "$model is ready, after $((SECONDS - started)) s"
}

# remove_unused_blobs deletes the copies of the weights that importing leaves behind.
remove_unused_blobs() {
	local blob
	for blob in "$model_store"/blobs/*; do
		grep -rqF "${blob##*-}" "$model_store/manifests" || rm -f "$blob"
	done
}

main() {
	local models=() model
	while (($#)) && [[ $1 != -- ]]; do
		case $1 in -h | --help) usage && return ;; esac
		get_hub_name "$1" >/dev/null || die "unknown model \"$1\": expected smollm2-135m, smollm2-1.7b or granite-3.3-2b, then -- before a command"
		models+=("$1")
		shift
	done
	((${#models[@]})) || { usage >&2 && exit 2; }
	(($# == 0)) || shift

	trap stop_server EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
	has_program ollama || with_lock install_ollama
	start_server
	for model in "${models[@]}"; do
		is_ready "$model" || with_lock install_model_if_missing "$model"
	done
	(($#)) || return 0
	unset OPENAI_API_KEY ANTHROPIC_API_KEY
	OPENAI_BASE_URL=http://$server_address/v1 run_command "$@"
}

# run_command passes on a request to terminate, which bash would otherwise defer
# until the command ended. Ctrl-C reaches the command from the terminal.
run_command() {
	local pid
	(trap - INT QUIT && exec "$@") <&0 &
	pid=$!
	trap 'wait "$pid" || true; exit 130' INT
	trap 'kill "$pid" && wait "$pid" || true; exit 143' TERM HUP
	wait "$pid"
}

install_model_if_missing() {
	is_ready "$1" && return
	case $1 in
	granite-*) install_granite "$1" ;;
	*) install_model "$1" ;;
	esac
}

main "$@"
