M: 2
H: 4
K: 10
heterogeneity: 0.5
objective: {kind: logistic, l2: 0.01, intercept: true}
noise: {kind: none}
data:
  path: ../rows.csv
  missing: drop
  standardize: true
  split: {kind: mixed}
batch_size: 1
sampling: per_sample
participation: 1.0
weights: size
strategies:
- kind: batched_fl
  step: tune
  schedule: {kind: constant}
  label: batched_fl
- kind: fedavg
  step: 0.2
  schedule: {kind: constant}
  momentum: 0.0
  label: fedavg
tune: {statistic: mean, metric: loss, trials: 32}
trials: 8
seed: 0
delta: [0.05, 0.01]
curve_points: 2
problem_seed: 0
curve_trials: 32
