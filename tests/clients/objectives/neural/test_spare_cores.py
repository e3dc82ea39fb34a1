"""Blocks that share a spare core share its copy of a torch module."""

from support import finals, run

from clients.objectives.neural.trainer import Trainer
from fedbatch.runtimes.spare_cores import SpareCores


def test_another_blocks_work_between_two_chunks_changes_no_loss(monkeypatch):
    keys = {"M": 3, "H": 1, "K": 1, "strategies": {"kind": "batched_fl", "step": 0.1}}
    keys |= {"objective": {"kind": "torch", "hidden": []}}
    keys |= {"data": {"name": "iris", "split": "dirichlet"}}
    alone, used, own = finals(run(keys), "loss"), set(), Trainer.net.fget

    def noted(trainer):
        used.add(net := own(trainer))
        return net

    def shared(self, work, items):
        for item in items:
            yield work(item)
            for net in used:
                net.vector.add_(1)

    monkeypatch.setattr(Trainer, "net", property(noted))
    monkeypatch.setattr(SpareCores, "map", shared)
    assert finals(run(keys), "loss") == alone
