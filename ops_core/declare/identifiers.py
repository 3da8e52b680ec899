"""ND4J's hash and number of an op."""

import functools

_MASK = 2**64 - 1


@functools.cache
def _byte_table() -> list[int]:
    table, state = [], 0x544B2FBACAAF1684
    for _ in range(256):
        for _ in range(31):
            state ^= state >> 7
            state ^= state << 11 & _MASK
            state ^= state >> 10
        table.append(state)
    return table


def _signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def op_hash(name: str) -> int:
    state = 0xBB40E64DA205B064
    for byte in name.encode("utf-16-le"):
        state = state * 7664345821815920749 & _MASK ^ _byte_table()[byte]
    return _signed(state, 64)


def custom_op_num(name: str) -> int:
    return _signed(op_hash(name), 32)
