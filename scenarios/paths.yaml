description: In two dimensions drift can be seen. FedAvg settles beside the optimum, and Batched FL on it.
M: 3
H: 20
K: 40
heterogeneity: 1
objective: {kind: quadratic, dim: 2, mu: 0.4, L: 1, curvature: 0.7, shift: 0.6}
noise: {kind: gaussian, sigma: 0.02}
strategies:
  - {kind: batched_fl, step: 0.4}
  - {kind: fedavg, step: 0.03, label: fedavg at a small step}
  - {kind: fedavg, step: 0.2, label: fedavg at a large step}
trials: 400
