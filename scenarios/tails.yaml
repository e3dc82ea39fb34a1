description: Batched FL beats FedAvg over fivefold on average, but less than twofold in the worst run in a billion.
M: 4
H: 8
K: 12
heterogeneity: 0.8
objective: {kind: quadratic, dim: 2, mu: 0.5, L: 1, shift: 3, aligned: true}
noise: {kind: gaussian, sigma: 0.9}
strategies: [batched_fl, fedavg]
tune: {trials: 2000}
trials: 200000
delta: [1e-2, 1e-4, 1e-6, 1e-9]   # the trials reach the first two, and the exact law all four
