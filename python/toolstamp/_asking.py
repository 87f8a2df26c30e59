"""Waiting for the person at the client."""

import asyncio
import inspect
import logging

from ._types import Ask, Question

log = logging.getLogger("toolstamp")


def answer_of(ask: Ask | None, question: Question) -> bool | None:
    """The answer, unless the callback fails."""
    try:
        answer = ask(question) if ask else None
        if inspect.iscoroutine(answer):
            answer.close()
            raise TypeError("it is async, so only an async call can wait for it")
    except Exception as error:
        log.warning("the ask callback failed: %s", error)
        return None
    return answer if isinstance(answer, bool) else None


async def answer_of_async(ask: Ask | None, question: Question) -> bool | None:
    """The same. A callback that blocks, as `input` does, holds up no other task."""
    try:
        given = await asyncio.to_thread(ask, question) if ask else None
        answer = await given if inspect.isawaitable(given) else given
    except Exception as error:
        log.warning("the ask callback failed: %s", error)
        return None
    return answer if isinstance(answer, bool) else None
