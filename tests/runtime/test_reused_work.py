"""What is kept between turns to save work never changes what a model is sent."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onceward._base.memo import Memo
from onceward.llm import plugins
from onceward.llm.calls import tool_call, tool_message
from onceward.session import cache
from onceward.session.journal import Folded
from onceward.session.state import State

EXCHANGES = [
    [{"role": "user", "content": "Hello."}],
    [{"role": "assistant", "content": "Hi."}],
    [{"role": "assistant", "content": ""}],
    [
        {
            "role": "assistant",
            "content": "",
            "metadata": {"tool_calls": [tool_call("1", "f", "{}")]},
        },
        tool_message("1", "f", "Done.", is_error=False),
    ],
]
WIRES = [
    plugins.OpenAICompatibleProvider,
    plugins.OpenAIResponsesProvider,
    plugins.AnthropicProvider,
    plugins.GeminiProvider,
]


def converted(wire, messages, **config):
    provider = wire()
    return provider.to_native_messages(list(messages), provider.init({"model": "m", **config}))


@pytest.mark.parametrize("wire", WIRES)
@given(st.lists(st.sampled_from([*EXCHANGES, "drop the first", "replace the last"]), max_size=12))
def test_a_history_converted_in_steps_is_the_same_as_one_converted_whole(wire, changes):
    memo, messages = Memo(), []
    for change in changes:
        if change == "drop the first":
            del messages[:1]
        elif change == "replace the last":
            messages[-1:] = [each | {"content": "Changed."} for each in messages[-1:]]
        else:
            messages += change
        assert converted(wire, messages, memo=memo) == converted(wire, messages)


def test_only_new_items_are_worked_on_unless_the_work_failed_or_its_basis_changed():
    def unseen(items, basis=None):
        with memo.resumed("work", items, list, basis) as (new, _):
            return new

    memo = Memo()
    assert [unseen([1]), unseen([1, 2]), unseen([1, 2], "other")] == [[1], [2], [1, 2]]
    with pytest.raises(KeyError), memo.resumed("work", [1, 2, 3], list, "other"):
        raise KeyError
    assert unseen([1, 2, 3], "other") == [1, 2, 3]


def test_the_cache_of_states_is_bounded_by_their_size(monkeypatch):
    def folded(characters):
        (state := State()).history_of("").say("x" * characters)
        return Folded("uid", state)

    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    states = cache.StateCache()
    for name, characters in {"old": 60_000, "small": 10, "new": 60_000}.items():
        states.put((name, None), folded(characters))
    assert [bool(states.take((name, None))) for name in ("old", "small", "new")] == [0, 1, 1]
