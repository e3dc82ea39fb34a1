"""The ClientApp, for the simulation and for stock SuperNodes. Warm nodes answer without it."""

import time

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fedbatch.runtimes.flower import host
from fedbatch.runtimes.flower.records import pack, token_of, unpack

app = ClientApp()

_WORTH_KEEPING_SECONDS = 2
"""The work from which a reply is kept in the Context, since filling that takes time too."""


@app.train()
def train(message: Message, context: Context) -> Message:
    """Answer a request. One that the server repeats is not computed again."""
    token, kept = token_of(message.content), context.state
    if len(kept) and token_of(kept) == token:
        return Message(pack(unpack(kept), token), reply_to=message)
    start = time.monotonic()
    reply = host.answer(unpack(message.content), context.node_config, context.run_id, lasting=False)
    kept.clear()
    if time.monotonic() - start > _WORTH_KEEPING_SECONDS:
        kept.update(pack(reply, token))
    return Message(pack(reply, token), reply_to=message)
