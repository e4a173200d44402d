checks: [python3 -m unittest]
agents:
  rounds: 2
  coder: {mode: one-file, prompt: terse} # the form that the smallest models can follow
tune: # a narrow search, to end in minutes on two cores
  confirm: 1
  reflector: {enabled: false}
  space:
    rounds: [1, 2]
    coder.attempts: 1
    coder.mode: [one-file, whole]
