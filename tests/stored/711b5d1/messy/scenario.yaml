H: 3
K: 6
objective: {kind: logistic, l2: 0.01, intercept: true}
noise: {kind: none}
data:
  path: [../north.csv, ../south.csv]
  test: 0.3
  categorical: [grade]
  missing: drop
  standardize: false
  split: {kind: files}
batch_size: 1
sampling: per_sample
participation: 0.5
weights: size
strategies:
- kind: batched_fl
  step: 0.001
  schedule: {kind: constant}
  label: batched_fl
- kind: fedavg
  step: 0.0003
  schedule: {kind: constant}
  label: fedavg
  momentum: 0.0
trials: 4
metrics: [f1]
seed: 0
delta: [0.05, 0.01]
curve_points: 2
problem_seed: 0
curve_trials: 32
