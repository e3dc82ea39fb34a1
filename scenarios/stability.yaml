description: Twins that differ in one example stay within the stability bounds, for minibatch and local SGD alike.
M: 4
H: 4
K: 32
objective: {kind: least_squares, intercept: false}
data: {population: {kind: sphere, n: 128, dim: 5, noise: 1}, split: shared}
stability: true
strategies:
  - {kind: minibatch, step: 0.4}
  - {kind: local_sgd, step: 0.1}
trials: 4000
curve_trials: 4000
