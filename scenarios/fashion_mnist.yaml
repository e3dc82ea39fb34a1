description: FedAvg takes an MLP to about 78% on Fashion-MNIST. It needs the data set's files.
M: 20
H: 10
K: 50
batch_size: 32
objective: {kind: torch, model: mlp, hidden: [200]}
data:   # where Debian's package dataset-fashion-mnist puts them
  path: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  test: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
  split: {kind: dirichlet, alpha: 0.3}
strategies:
  - {kind: fedavg, step: 0.05}
  - {kind: batched_fl, step: 0.2}
curve_points: 10
