H: 3
K: 6
objective:
  kind: torch
  model: mlp
  hidden: [4]
  loss: cross_entropy
  classify: true
  device: auto
  l2: 0.0
noise: {kind: none}
data:
  path: ../rows.csv
  test: 0.25
  missing: drop
  standardize: true
  split: {kind: column, name: site}
batch_size: 1
sampling: per_sample
participation: 1.0
weights: size
strategies:
- kind: batched_fl
  step: 0.5
  schedule: {kind: constant}
  label: batched_fl
- kind: fedavg
  step: 0.1
  schedule: {kind: constant}
  label: fedavg
  momentum: 0.0
trials: 6
seed: 0
delta: [0.25]
curve_points: 2
problem_seed: 0
curve_trials: 32
