from itertools import permutations

import pytest

from turnkeep.core.chain import chain_of
from turnkeep.core.errors import KeyConflict, StoreBehind
from turnkeep.core.messages import UserMessage


def copy_of(length, word="m"):
    return chain_of(UserMessage(text=f"{word}{n}") for n in range(length))


async def test_the_most_complete_copy_stays_whatever_the_order(tk, store):
    for order in permutations([2, 5, 4]):
        for length in order:
            await store.chains.offer(str(order), copy_of(length), now=0)
        stored = await tk.session(str(order)).messages()
        assert [message.text for message in stored] == ["m0", "m1", "m2", "m3", "m4"]


async def test_a_longer_copy_of_another_history_replaces_nothing(store):
    head = await store.chains.offer("s", copy_of(2), now=0)
    with pytest.raises(KeyConflict):
        await store.chains.offer("s", copy_of(3, "other"), now=0)
    assert await store.chains.head("s") == head


async def test_a_damaged_entry_is_never_read_as_history(tk, store):
    await store.chains.offer("s", copy_of(2), now=0)
    key = store.db.keys.session("s").chain
    entry = await store.db.read("LINDEX", key, 1)
    await store.db.read("LSET", key, 1, entry.replace(b"m1", b"m9"))
    with pytest.raises(StoreBehind, match="damaged entry 2"):
        await tk.session("s").messages()
