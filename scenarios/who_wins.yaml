description: Between the two, FedAvg wins with like clients and few rounds, and Batched FL with unlike clients.
M: 8
T: 1000
objective: {kind: quadratic, dim: 10, mu: 0.1, L: 1, aligned: true}
noise: {kind: gaussian, sigma: 0.3}
strategies: [batched_fl, fedavg]
trials: 400
sweep:
  heterogeneity: [0, 0.1, 0.25, 0.5, 1]
  K: [2, 5, 10, 20, 50, 200]
