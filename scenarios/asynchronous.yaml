description: At equal time, FedBuff wins if clients are alike. If they differ, only short turns keep it from leaning toward the fast, and Batched FL with a deadline wins.
M: 16
H: 20
seconds: 60
objective: {kind: quadratic, dim: 10, mu: 0.1, L: 1}
noise: {kind: gaussian, sigma: 0.3}
speed: {kind: lognormal, sigma: 1}
cost: {round_seconds: 1, sample_seconds: 0.02}
strategies:
  - {kind: fedbuff, buffer: 4, H: tune}
  - {kind: fedavg, H: tune}
  - {kind: batched_fl, deadline: tune}
trials: 200
sweep:
  heterogeneity: [0, 0.5]
