M: 4
H: 3
trials: 6
instances: 2
curve_points: 2
delta: [0.001]
rare_events: true
heterogeneity: 0.5
participation: 0.5
objective: {kind: quadratic, dim: 2, curvature: 0.9, shift: 1.0, aligned: false, mu: 0.1, L: 1.0}
noise: {kind: student, sigma: 1.0, nu: 3.0}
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
sampling: per_sample
seed: 0
problem_seed: 0
curve_trials: 1000
sweep:
  K: [2, 4]
