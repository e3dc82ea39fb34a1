M: 2
H: 4
K: 10
heterogeneity: 0.5
objective: {kind: logistic, l2: 0.01}
data: {path: rows.csv, standardize: true}
strategies: [batched_fl, {kind: fedavg, step: 0.2}]
trials: 8
curve_points: 2
