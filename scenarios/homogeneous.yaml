description: With identical clients and few rounds, FedAvg's local steps win by far, even against accelerated Batched FL.
M: 16
H: 200
K: 5
heterogeneity: 0
objective: {kind: quadratic, dim: 20, mu: 0.1, L: 1}
noise: {kind: gaussian, sigma: 0.1}
strategies: [batched_fl, accelerated, fedavg]
trials: 1000
