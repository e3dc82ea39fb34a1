"""What each node runs."""

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from task import Net, fit, load_data, score

import fedbatch

app = ClientApp()


def set_up(message, context):
    model, node = Net(), context.node_config
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    return model, *load_data(node["partition-id"], node["num-partitions"])


@app.train()
@fedbatch.follow
def train(message, context):
    model, loader, _ = set_up(message, context)
    epochs, lr = context.run_config["local-epochs"], message.content["config"]["lr"]
    loader = fedbatch.batches(model, loader, epochs)
    loss = fit(model, loader, epochs, lr)
    metrics = MetricRecord({"train_loss": loss, "num-examples": len(loader.dataset)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


@app.evaluate()
def evaluate(message, context):
    model, _, loader = set_up(message, context)
    loss, accuracy = score(model, loader)
    metrics = {"eval_loss": loss, "eval_acc": accuracy, "num-examples": len(loader.dataset)}
    return Message(RecordDict({"metrics": MetricRecord(metrics)}), reply_to=message)
