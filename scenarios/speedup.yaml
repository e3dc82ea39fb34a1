description: More clients cut Batched FL's error in proportion; drift keeps FedAvg's from following.
H: 20
K: 50
heterogeneity: 1
objective: {kind: quadratic, dim: 10, mu: 0.25, L: 1, aligned: true}
noise: {kind: gaussian, sigma: 1}
strategies: [batched_fl, fedavg]
trials: 400
sweep:
  M: [2, 4, 8, 16, 32, 64]
