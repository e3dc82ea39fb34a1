M: 4
H: 3
trials: 6
instances: 2
curve_points: 2
delta: [0.001]
rare_events: true
heterogeneity: 0.5
participation: 0.5
objective: {kind: quadratic, dim: 2}
noise: {kind: student, nu: 3}
strategies: [{kind: batched_fl, step: 0.5}, {kind: fedavg, step: 0.1}]
sweep: {K: [2, 4]}
