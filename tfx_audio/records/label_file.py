"""The file of labels that a transform graph and a model hold. Reading it needs no TF Transform."""

# The only line of a file that has no labels.
PLACEHOLDER = b"(no labels)"
# The file has a line for each label. Unicode keeps these two for private use in a program, so they
# stand for the line ends inside one.
LINE_ENDS = {"\n": "\ufdd0", "\r": "\ufdd1"}


def labels_in(content: bytes) -> list[str]:
    restored = str.maketrans({stand_in: end for end, stand_in in LINE_ENDS.items()})
    lines = content.split(b"\n")[:-1]
    return [line.decode().translate(restored) for line in lines if line != PLACEHOLDER]
