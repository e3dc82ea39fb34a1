description: Eight rounds, few enough for containers. On unlike clients, Batched FL beats FedAvg and pooled minibatches.
M: 8
H: 20
K: 8
heterogeneity: 1
objective: {kind: quadratic, dim: 10, mu: 0.3, L: 1, aligned: true}
noise: {kind: gaussian, sigma: 0.3}
strategies:   # tuned steps, written out, since tuning would take five times the rounds
  - {kind: batched_fl, step: 1.09}
  - {kind: fedavg, step: 0.0263}
  - {kind: minibatch, pooled: true, step: 0.707}
trials: 100
delta: [0.05]
