description: Unequal work biases FedAvg toward its fastest clients. FedNova removes most of that, and Batched FL has none.
M: 16
H: 20
K: 50
heterogeneity: 0.5
objective: {kind: quadratic, dim: 10, mu: 0.1, L: 1}
noise: {kind: gaussian, sigma: 0.1}
work: {kind: lognormal, sigma: 1}   # the median client draws H samples in a round
strategies: [batched_fl, fedavg, fednova]
cost: {round_seconds: 0.5, sample_seconds: 0.01}
trials: 400
