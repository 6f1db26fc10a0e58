from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from talaria.adapters.models.sse import EventDecoder, LineDecoder

lines = st.text("a :{é😀\u2028\x85\x0b\x0c", max_size=8)
cuts = st.lists(st.integers(0, 200), max_size=30)
noise = st.sampled_from(["", ": keep-alive", "event: delta", "id: 7"])


def decode(decoder, stream, places):
    edges = [0, *sorted(places), None]
    found = [item for start, end in pairwise(edges) for item in decoder.feed(stream[start:end])]
    return [item.decode() for item in found + decoder.close()]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.tuples(noise, st.lists(lines, min_size=1, max_size=3)), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    cuts,
    st.booleans(),
)
def test_events_survive_any_line_ending_and_any_cut(events, ending, places, terminated):
    blocks = [ending.join([extra, *(f"data: {line}" for line in data)]) for extra, data in events]
    stream = (ending * 2).join(blocks) + ending * 2 * terminated
    assert decode(EventDecoder(), stream.encode(), places) == ["\n".join(d) for _, d in events]


def test_lines_end_only_at_line_endings():
    stream = '"a\u2028b"\r\n\n"é"'.encode()
    assert decode(LineDecoder(), stream, range(len(stream))) == ['"a\u2028b"', '"é"']
