"""Turn valid inputs into nearly valid ones, by their bytes or by their JSON."""

import json

_PIECES = [
    *(
        each.encode()
        for each in "\0\n\r\t \\\"'/.:@#?%&=*[]{}(),-+~\x1b\x7f\x9b\u202e\ufeffé٣²İß💥"
    ),
    *b".. :// %00 %zz [::1 \xff \xed\xa0\x80 \\u0000 \\ud800 NaN 1e999 -0 null xn-- \r\n\r\n".split(
        b" "
    ),
    b"\x1b]0;title\x07",
    b"</wakeon-data>",
    b"9" * 5_000,
]
_VALUES = [
    *(None, True, False, 0, -1, 1, 0.5, 1e-300, 1e308, 2**31, 2**63, 10**400, float("nan")),
    *(
        "",
        " ",
        "\0",
        "\ud800",
        "\x1b[2J",
        "..",
        "/",
        "~",
        "1",
        "a" * 300,
        "a/" * 2_000,
        "x" * 70_000,
    ),
    *([], {}, [None], [[]], {"": {}}, ["a"] * 3_000),
]


def mutant(seeds, chance):
    data = chance.choice(seeds)
    for _ in range(chance.choice((1, 1, 1, 2, 3))):
        try:
            tree = json.loads(data) if chance.random() < 0.8 else None
            is_json = isinstance(tree, dict | list)
            data = (
                json.dumps(_graft(tree, seeds, chance)).encode()
                if is_json
                else _cut(data, seeds, chance)
            )
        except (ValueError, RecursionError):
            data = _cut(data, seeds, chance)
    return data


def _cut(data, seeds, chance):
    start = chance.randint(0, len(data))
    end = min(start + chance.choice((0, 0, 1, 1, 4, 30, len(data))), len(data))
    other = chance.choice(seeds)
    middle = chance.choice(
        [
            b"",
            chance.randbytes(1),
            chance.choice(_PIECES),
            chance.choice(_PIECES),
            other[chance.randint(0, len(other)) :][: chance.randint(1, 40)],
            # Long runs are what a quadratic pattern or a recursive reader cannot take.
            (data[start:end][:30] or chance.choice(_PIECES)[:4])
            * chance.choice((2, 2, 100, 20_000)),
        ]
    )
    return data[:start] + middle + data[end:]


def _graft(tree, seeds, chance):
    if isinstance(tree, dict | list) and tree and chance.random() < 0.93:
        key = chance.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
        action = chance.random()
        if action < 0.08:
            del tree[key]
        elif action < 0.14 and isinstance(tree, dict):
            tree[_graft(key, [], chance) if isinstance(key, str) else key] = tree.pop(key)
        else:
            tree[key] = _graft(tree[key], seeds, chance)
        return tree
    if isinstance(tree, str) and (not seeds or chance.random() < 0.6):
        text = tree.encode(errors="replace")
        return _cut(text, [text], chance).decode(errors="replace")
    if chance.random() < 0.1:
        for _ in range(chance.choice((1, 10, 150, 600))):
            tree = [tree] if chance.random() < 0.5 else {"of": tree}
        return tree
    return chance.choice(_VALUES)
