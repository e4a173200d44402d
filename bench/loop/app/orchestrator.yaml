checks: [python3 -m unittest]
agents:
  rounds: 2
  coder: {mode: one-file, prompt: terse}
