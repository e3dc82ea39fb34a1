"""The ClientApp, for the simulation and for stock SuperNodes. Warm nodes answer without it."""

import time
from typing import Any

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedbatch.runtimes.flower import host
from fedbatch.runtimes.flower.messages import GREETING
from fedbatch.runtimes.flower.records import pack, token_of, unpack

app = ClientApp()

_MEMORY = "memory"
_WORTH_KEEPING_SECONDS = 2
"""The work from which a reply is kept in the Context, since filling that takes time too."""


@app.train()
def train(message: Message, context: Context) -> Message:
    """Answer a request. One that the server repeats is not computed again."""
    token, state = token_of(message.content), context.state
    if kept := RecordDict({name: own for name, own in state.items() if name.startswith(token)}):
        return Message(pack(unpack(kept), token), reply_to=message)
    start, before = time.monotonic(), dict(state.config_records.get(_MEMORY, {}))
    memory: dict[str, Any] = dict(before)
    reply = host.answer(unpack(message.content), context.node_config, context.run_id, False, memory)
    if token != GREETING:
        state.clear()
        # A site masks for each attempt once, and so must keep what it sent.
        if memory != before or time.monotonic() - start > _WORTH_KEEPING_SECONDS:
            state.update(pack(reply, token))
    state[_MEMORY] = ConfigRecord(memory)
    return Message(pack(reply, token), reply_to=message)
