description: My comparison.
M: 8                 # clients
H: 16                # samples a client draws in a round
K: 40                # rounds
heterogeneity: 0.5   # 0: identical clients; 1: as different as this family gets

objective: {kind: quadratic, dim: 20, mu: 0.1, L: 1}
noise: {kind: gaussian, sigma: 0.1}
# For your own CSV or LIBSVM file, replace those two lines with these:
# objective: {kind: logistic, l2: 1e-3}
# data: {path: my_data.csv, standardize: true, test: 0.2}

strategies:          # each step is tuned, unless you give one
  - batched_fl
  - fedavg
  - {kind: minibatch, sync_every: 4}
trials: 400
