description: On a non-convex objective, the theory's K and step keep Batched FL within its bounds, and tuning does better.
M: 8
T: 1024
K: theory
heterogeneity: 0.5
objective: {kind: bump, dim: 10}
noise: {kind: gaussian, sigma: 1}
strategies:
  - {kind: batched_fl, step: theory, label: batched_fl at the theory's step}
  - batched_fl
  - fedavg
trials: 1000
