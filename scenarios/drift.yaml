description: Client drift holds FedAvg back. Batched FL has none, and SCAFFOLD, which corrects it, ends lower still at twice the bytes.
M: 16                # clients
H: 20                # samples a client draws in a round
K: 50                # rounds
heterogeneity: 0.5   # 0: identical clients; 1: the family's extreme. The global objective stays the same.
objective: {kind: quadratic, dim: 20, mu: 0.1, L: 1, aligned: true}
noise: {kind: gaussian, sigma: 0.1}
strategies:
  - batched_fl
  - fedavg
  - {kind: fedavg, step: 0.05, label: fedavg at a large step}
  - {kind: minibatch, sync_every: 1}
  - scaffold
trials: 1000
