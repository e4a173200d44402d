params:
  model: {choices: [smollm2-1.7b, smollm2-135m], default: smollm2-1.7b}
  prompt: {text: "Classify the input as billing, shipping, returns or account. Reply with one word."}
