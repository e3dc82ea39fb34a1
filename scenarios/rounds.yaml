description: At a fixed T, Batched FL needs a few dozen rounds and gains little from more; FedAvg needs hundreds.
M: 8
T: 1024
heterogeneity: 0.5
objective: {kind: quadratic, dim: 10, mu: 0.1, L: 1, aligned: true}
noise: {kind: gaussian, sigma: 0.3}
strategies: [batched_fl, fedavg]
trials: 400
cost: {round_seconds: 0.5, sample_seconds: 0.01, bytes_per_second: 1e6}
sweep:
  K: [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]
