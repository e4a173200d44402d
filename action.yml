name: orchestrator
description: Turn a labelled issue into a reviewed pull request.
branding:
  icon: git-pull-request
  color: purple

inputs:
  model:
    description: The model for every agent that names none.
  api_key:
    description: The key for OpenAI, or for the endpoint at base_url.
  anthropic_api_key:
    description: The key for Anthropic's models.
  base_url:
    description: An OpenAI-compatible endpoint other than OpenAI's.
  token:
    description: The token for GitHub. With an App's, CI starts on the pull request without waiting for approval.
    default: ${{ github.token }}
  config:
    description: The user's settings as YAML, for endpoints, prices and caps.
  build_only:
    description: If "true", compile orchestrator into the cache and handle no event.
    default: "false"

outputs:
  status:
    description: approved, merged, needs_review, rejected, reviewed, paused, cancelled, over_budget, interrupted, failed or ignored.
    value: ${{ steps.run.outputs.status }}
  pull_request:
    description: The number of the pull request, if there is one.
    value: ${{ steps.run.outputs.pull_request }}
  branch:
    description: The branch that holds the change.
    value: ${{ steps.run.outputs.branch }}
  score:
    description: The reviewer's score, from 0 to 1, or empty if the change was not reviewed.
    value: ${{ steps.run.outputs.score }}
  verification:
    description: fail_to_pass, covered or none, or empty if the change was not verified.
    value: ${{ steps.run.outputs.verification }}
  tokens:
    description: The tokens that this run used.
    value: ${{ steps.run.outputs.tokens }}
  cost_usd:
    description: The cost of this run in US dollars, or empty if the model has no price.
    value: ${{ steps.run.outputs.cost_usd }}

runs:
  using: composite
  steps:
    - name: Set up the sandbox
      if: runner.os == 'Linux' && inputs.build_only != 'true'
      shell: bash
      run: |
        command -v bwrap >/dev/null || { sudo apt-get update -q && sudo apt-get install -qy bubblewrap; }
        # Ubuntu restricts the user namespaces that bubblewrap needs. A hosted runner is discarded after the job.
        if [ "$RUNNER_ENVIRONMENT" = github-hosted ] && [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
        fi

    - name: Hash the source
      id: source
      shell: bash
      run: |
        hash=$(cd "$GITHUB_ACTION_PATH" && find . -name .git -prune -o -type f -print0 | LC_ALL=C sort -z | xargs -0 openssl sha256 | openssl sha256 -r)
        echo "key=orchestrator-$RUNNER_OS-$RUNNER_ARCH-${hash%% *}" >>"$GITHUB_OUTPUT"

    # A pull request's code can write the cache of refs/pull/*, so a binary from that scope must not receive the secrets.
    - name: Restore the binary
      id: cache
      if: ${{ !startsWith(github.ref, 'refs/pull/') }}
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/orchestrator
        key: ${{ steps.source.outputs.key }}

    # The runner's Go downloads the toolchain that go.mod requires. Your checks still use the runner's version.
    - name: Build orchestrator
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        CGO_ENABLED: "0"
        GOTOOLCHAIN: auto
      run: go build -C "$GITHUB_ACTION_PATH" -buildvcs=false -o "$RUNNER_TEMP/orchestrator" ./cmd/orchestrator

    - name: Save the binary
      if: inputs.build_only == 'true' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/orchestrator
        key: ${{ steps.source.outputs.key }}

    - name: Run orchestrator
      id: run
      if: inputs.build_only != 'true'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        ORCHESTRATOR_MODEL: ${{ inputs.model }}
        OPENAI_API_KEY: ${{ inputs.api_key }}
        OPENAI_BASE_URL: ${{ inputs.base_url }}
        ANTHROPIC_API_KEY: ${{ inputs.anthropic_api_key || env.ANTHROPIC_API_KEY }}
        CONFIG: ${{ inputs.config }}
      run: |
        export ORCHESTRATOR_CONFIG="$RUNNER_TEMP/orchestrator.yaml"
        printf '%s\n' "$CONFIG" >"$ORCHESTRATOR_CONFIG"
        # The log contains model output, which must not be parsed as workflow commands.
        echo "::stop-commands::$(openssl rand -hex 16)"
        exec "$RUNNER_TEMP/orchestrator" github
