"""Estimates the tokens of a text, with no tokenizer."""

import string

_SAMPLE_LENGTH = 32_768


def _character_classes() -> bytes:
    """Maps each UTF-8 byte to a letter for its class, so that `bytes.count` does all the counting."""
    classes = bytearray(b"." * 128 + b"_" * 64 + b"2" * 32 + b"3" * 16 + b"4" * 16)
    for characters, mark in ((string.ascii_letters, "a"), (string.digits, "0"), (" \t\r", " "), ("\n", "n")):
        for character in characters:
            classes[ord(character)] = ord(mark)
    return bytes(classes)


_CLASSES = _character_classes()


def estimate_text(text: str) -> int:
    if len(text) > 3 * _SAMPLE_LENGTH:
        middle = len(text) // 2
        sample = text[:_SAMPLE_LENGTH] + text[middle : middle + _SAMPLE_LENGTH] + text[-_SAMPLE_LENGTH:]
        return estimate_text(sample) * len(text) // len(sample)
    count = (b" " + text.encode().translate(_CLASSES)).count
    # A common word is one token, with the space or mark before it. Three digits or two marks make a token.
    words = count(b" a") + count(b"na") + count(b"0a") + count(b"_a") + 0.7 * count(b".a")
    long_words = count(b"aaaaaaaa") * 0.6 + count(b"a" * 20) * 4
    numbers = count(b" 0") * 2 + count(b".0") + count(b"a0") + count(b"n0") + count(b"_0") + count(b"0000")
    marks = count(b".") - count(b"..") * 1.1 + count(b"n") * 0.6 + count(b"    ") * 0.3
    # By length in UTF-8: accented, Greek and Cyrillic letters; Chinese, Japanese and Korean; emoji.
    others = count(b"2") * 0.5 + count(b"3") * 1.1 + count(b"4") * 2.5
    return round(words + long_words + numbers + max(marks, 0) + others)


def high_estimate(text: str) -> int:
    """For text that must fit somewhere."""
    return max(estimate_text(text), len(text) // 4)


def length_within(text: str, tokens: int) -> int:
    """Returns about how many characters from the start of the text fit in the tokens."""
    length = min(len(text), 4 * tokens)
    while (estimate := high_estimate(text[:length])) > tokens:
        length = length * tokens // estimate
    return length
