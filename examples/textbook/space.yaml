params:
  x: {min: -2, max: 10}
