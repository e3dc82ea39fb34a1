description: My comparison.
M: 8                 # clients
H: 16                # samples a client draws in a round
K: 40                # rounds
heterogeneity: 0.5   # 0: identical clients; 1: as different as this family gets

objective: {kind: quadratic, dim: 20, mu: 0.1, L: 1}
noise: {kind: gaussian, sigma: 0.1}
# For your own CSV or LIBSVM file, replace those two lines with these:
# objective: {kind: logistic, l2: 1e-3}
# data: {path: my_data.csv, standardize: true, validation: 0.1, test: 0.2}

strategies:          # each one's step and other keys are tuned, unless you give them
  - batched_fl
  - accelerated
  - fedavg
  - scaffold
instances: 10        # problems drawn alike, so that the verdict holds beyond one of them
trials: 40           # on each
