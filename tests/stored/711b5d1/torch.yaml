H: 3
K: 6
trials: 6
curve_points: 2
delta: [0.25]
objective: {kind: torch, hidden: [4]}
data: {path: rows.csv, standardize: true, test: 0.25, split: {kind: column, name: site}}
strategies: [{kind: batched_fl, step: 0.5}, {kind: fedavg, step: 0.1}]
