description: A strategy and an objective, each from a file of its own.
M: 4
H: 5
K: 30
heterogeneity: 0.5
objective: {kind: valley.py:Valley, steepness: 4}
noise: {kind: student, sigma: 2}
strategies:
  - fedavg
  - {kind: clipped.py:Clipped, bound: 3}
trials: 400
