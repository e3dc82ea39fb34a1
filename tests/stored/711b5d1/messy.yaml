H: 3
K: 6
participation: 0.5
objective: {kind: logistic, l2: 0.01}
data: {path: [north.csv, south.csv], test: 0.3, categorical: grade}
metrics: [f1]
strategies: [{kind: batched_fl, step: 0.001}, {kind: fedavg, step: 0.0003}]
trials: 4
curve_points: 2
