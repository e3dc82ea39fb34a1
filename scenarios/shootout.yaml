description: Every method on breast-cancer data, with all its keys tuned, over ten lopsided splits. No method is clearly best.
M: 8
H: 10
K: 15
batch_size: 4
instances: 10
objective: {kind: logistic, l2: 1e-3}
data: {name: breast_cancer, validation: 0.2, test: 0.2, split: {kind: dirichlet, alpha: 0.5}}
metrics: [auc, worst_client_accuracy]
strategies: [batched_fl, accelerated, fedavg, fedprox, scaffold, feddyn, fedac, fedavgm, fedadam, fedyogi, diloco]
trials: 10
curve_points: 15
