H: 3
K: 6
objective: {kind: logistic, l2: 0.0, intercept: true}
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
  step: tune
  schedule: {kind: constant}
  label: batched_fl
- kind: fedavg
  step: 0.1
  schedule: {kind: constant}
  label: fedavg
  momentum: 0.0
tune: {metric: test_accuracy, statistic: mean, trials: 2, keys: all, budget: 12}
trials: 6
seed: 0
delta: [0.25]
curve_points: 2
target: 0.3
problem_seed: 0
curve_trials: 32
