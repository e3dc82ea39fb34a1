H: 3
K: 6
trials: 6
curve_points: 2
delta: [0.25]
objective: {kind: logistic, l2: 0.01}
data: {path: rows.csv, standardize: true, test: 0.25, split: {kind: column, name: site}, validation: 0.2}
strategies: [batched_fl, fedprox]
tune: {metric: auc, trials: 2, budget: 24}
target: 0.3
metrics: [f1]
