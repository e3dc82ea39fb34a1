description: An MLP on handwritten digits, with lopsided clients. In few rounds, local steps beat plain Batched FL.
M: 8
H: 10
K: 10
batch_size: 16
objective: {kind: torch, model: mlp, hidden: [64]}
data: {name: digits, standardize: false, test: 0.2, split: {kind: dirichlet, alpha: 0.3}}
strategies: [batched_fl, fedavg]
trials: 6
