"""Running code that asks for things as a generator, so that the caller keeps its own loop."""

from collections.abc import Callable, Generator
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Result = TypeVar("Result")
_ABANDONED = object()


def suspended(work: Callable[[Callable[[Any], Any]], Result]) -> Generator[Any, Any, Result]:
    """Run `work(ask)`. Each `ask(question)` yields the question, and returns what is sent back.

    The work has a thread of its own, but never runs at the same time as the caller. It ends when
    the generator is closed or dropped, so it must not hold the generator.
    """
    events: SimpleQueue[tuple[str, Any]] = SimpleQueue()
    answers: SimpleQueue[Any] = SimpleQueue()

    def ask(question: Any) -> Any:
        events.put(("question", question))
        if (answer := answers.get()) is _ABANDONED:
            raise GeneratorExit
        return answer

    def run() -> None:
        try:
            events.put(("result", work(ask)))
        except BaseException as error:
            events.put(("error", error))

    Thread(target=run, daemon=True).start()
    try:
        while (event := events.get())[0] == "question":
            answers.put((yield event[1]))
    finally:
        answers.put(_ABANDONED)
    if event[0] == "error":
        raise event[1]
    return event[1]
