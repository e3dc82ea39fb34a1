M: 2
H: 2
K: 3
objective: {kind: softmax, l2: 0.01}
strategies: [{kind: batched_fl, step: 0.001}]
trials: 2
curve_points: 0
sweep: {data.name: [iris, wine], data.validation: [0.2]}
