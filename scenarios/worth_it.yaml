description: Nine made-up clinics. Most gain from federating over training alone, and the one that is unlike the rest loses.
H: 5
K: 60
batch_size: 8
instances: 10
objective: least_squares
data: {path: clinics.csv, target: outcome, test: 0.3, split: {kind: column, name: clinic}}
strategies: [batched_fl, fedavg]
trials: 10
