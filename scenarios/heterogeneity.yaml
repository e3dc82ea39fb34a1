description: FedAvg's error grows with heterogeneity; Batched FL's does not change.
M: 8
H: 50
K: 20
objective: {kind: quadratic, dim: 10, mu: 0.1, L: 1, aligned: true}
noise: {kind: gaussian, sigma: 0.1}
strategies: [batched_fl, fedavg]
trials: 1000
sweep:
  heterogeneity: [0, 0.1, 0.25, 0.5, 0.75, 1]
