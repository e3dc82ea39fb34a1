"""What the server runs. It leaves the trained model in final_model.pt."""

import torch
from flwr.app import ArrayRecord, ConfigRecord
from flwr.serverapp import ServerApp
from task import Net

import fedbatch

app = ServerApp()


@app.main()
def main(grid, context):
    rounds, nodes = context.run_config["num-server-rounds"], context.run_config["nodes"]
    torch.manual_seed(0)
    arrays, config = ArrayRecord(Net().state_dict()), ConfigRecord({"lr": 0.01})
    strategy = fedbatch.BatchedFL(step=1.0, H=4, min_available_nodes=nodes, min_train_nodes=nodes)
    result = strategy.start(grid, arrays, rounds, train_config=config)
    torch.save(result.arrays.to_torch_state_dict(), "final_model.pt")
    print(f"final evaluation: {dict(result.evaluate_metrics_clientapp[rounds])}")
