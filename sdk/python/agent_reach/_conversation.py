"""The session and the user's own words, from a framework's messages.

The gateway may release a call because a value stands in these words. So only what is known to be the user's text is
taken, and a kind of message or block that is unknown here is left out.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._requests import ReachContext
from ._vendors import member

MOST_CHARACTERS = 16_000
BETWEEN_TURNS = "\n\n"
USER_ROLES = ("user", "human")
# LangChain marks its summaries with the first, and made-up turns with the second.
INJECTION_MARKS = ("lc_source", "example")


@dataclass(frozen=True)
class Conversation:
    """A conversation's id, and its messages as OpenAI, Anthropic or LangChain takes them.

    The list is not copied, so what is appended to it goes with later calls.
    """

    id: str
    messages: Sequence[Any] = field(repr=False)

    def __post_init__(self) -> None:
        check_id(self.id)
        if not _is_list(self.messages):
            raise TypeError(f"A conversation's `messages` must be a list, not {type(self.messages).__name__}.")


def check_id(id: object) -> str:
    """`id`, if it is the same session in a header as in a body."""
    if not isinstance(id, str):
        raise TypeError(f"A conversation's id must be a string, not {type(id).__name__}.")
    if not id or id != id.strip() or not id.isprintable():
        raise ValueError("A conversation's id must be printable, not empty, and without a space at either end.")
    return id


def context_of(conversation: Conversation | None, base: ReachContext) -> ReachContext | None:
    """What to lay over `base` for a call in `conversation`. It keeps the other members of `decision`."""
    if conversation is None:
        return None
    if not isinstance(conversation, Conversation):
        raise TypeError(f"`conversation` must be a Conversation(id, messages), not {type(conversation).__name__}.")
    decision = {name: value for name, value in (base.decision or {}).items() if name != "words"}
    if words := _words(conversation.messages):
        decision["words"] = words
    return ReachContext(session=conversation.id, decision=decision)


def _words(messages: Sequence[Any]) -> str:
    """The user's turns that fit, newest first, because the check of relevance reads the beginning."""
    turns = [turn for message in reversed(messages) if (turn := _turn(message))]
    if not turns:
        return ""
    words, *older = turns
    if len(words) > MOST_CHARACTERS:
        return _cut(words)
    for turn in older:
        if len(words) + len(BETWEEN_TURNS) + len(turn) > MOST_CHARACTERS:
            break
        words += BETWEEN_TURNS + turn
    return words


def _cut(turn: str) -> str:
    """The beginning of a long turn, up to a white space, because half of an address is another address."""
    end = next((index for index in range(MOST_CHARACTERS, 0, -1) if turn[index].isspace()), 0)
    return turn[:end].rstrip()


def _turn(message: Any) -> str:
    """What the user wrote in a message, which is nothing if it is someone else's."""
    if _is_list(message) and len(message) == 2 and isinstance(message[0], str):
        # LangChain also takes a message as a pair.
        message = {"role": message[0], "content": message[1]}
    if not _is_from_user(message):
        return ""
    content = member(message, "content")
    blocks = [content] if isinstance(content, str) else content
    if not _is_list(blocks):
        raise TypeError(f"A user message's `content` must be a string or a list, not {type(content).__name__}.")
    text = "\n".join(filter(None, map(_text, blocks))).strip()
    # Half of a surrogate pair is replaced, since it would spoil every later request of the conversation.
    return re.sub(r"[\ud800-\udfff]", "\ufffd", text)


def _is_from_user(message: Any) -> bool:
    role, kind = member(message, "role"), member(message, "type")
    # A reference to an item of the Responses API may have nothing but an id.
    if role is None and kind is None and member(message, "id") is None:
        raise TypeError(f"Each of a conversation's messages needs a `role` or a `type`: {type(message).__name__}.")
    if any(
        member(owner, mark) for owner in (message, member(message, "additional_kwargs")) for mark in INJECTION_MARKS
    ):
        return False
    if kind == "human":
        # Graphs pass one agent's answer to the next as a human message under that agent's name.
        return not member(message, "name")
    return role in USER_ROLES and kind in (None, "message", "chat")


def _text(block: Any) -> str:
    if isinstance(block, str):
        return block
    # In LangChain, a block with a `source_type` is an attachment, whatever its type.
    if member(block, "type") not in ("text", "input_text") or member(block, "source_type"):
        return ""
    text = member(block, "text")
    if not isinstance(text, str):
        raise TypeError(f"The `text` of a user message's block must be a string, not {type(text).__name__}.")
    return text


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def session_of(conversation: Conversation | str | bool, config: Mapping[str, Any]) -> str:
    """The session that the option `conversation` stands for in a graph's run."""
    if isinstance(conversation, Conversation):
        return conversation.id
    if isinstance(conversation, str):
        return conversation
    thread_id = config.get("configurable", {}).get("thread_id")
    if thread_id is None:
        raise ValueError('`conversation=True` needs a thread: run with {"configurable": {"thread_id": ...}}.')
    return check_id(str(thread_id))


def check_graph_option(conversation: object) -> None:
    """Refuses a bad `conversation` when a graph is built, and not at its first call."""
    if isinstance(conversation, str):
        check_id(conversation)
    elif not isinstance(conversation, Conversation | bool | None):
        raise TypeError(f"`conversation` must be True, an id or a Conversation, not {type(conversation).__name__}.")
