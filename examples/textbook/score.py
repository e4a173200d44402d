"""The textbook function as a command for `orchestrator optimize`."""

import json
import sys
from math import exp

x: float = json.load(sys.stdin)["x"]
print(json.dumps({"objective": exp(-((x - 2) ** 2)) + exp(-((x - 6) ** 2) / 10) + 1 / (x**2 + 1)}))
