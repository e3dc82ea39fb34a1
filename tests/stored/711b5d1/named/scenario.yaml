M: 2
H: 2
K: 3
objective: {kind: softmax, l2: 0.01, intercept: true}
strategies:
- kind: batched_fl
  step: 0.001
  schedule: {kind: constant}
  label: batched_fl
trials: 2
curve_points: 0
heterogeneity: 0.0
noise: {kind: none}
batch_size: 1
sampling: per_sample
participation: 1.0
weights: size
seed: 0
delta: [0.05, 0.01]
problem_seed: 0
sweep:
  data.name: [iris, wine]
  data.validation: [0.2]
