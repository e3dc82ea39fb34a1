H: 3
K: 6
trials: 6
curve_points: 2
delta: [0.25]
objective: logistic
data: {path: rows.csv, standardize: true, test: 0.25, split: {kind: column, name: site}}
strategies: [fedavg]
tune: {metric: "own.py:hits", trials: 2, budget: 12}
