"""Follows a Lark grammar byte by byte, with the engine that masks a model."""

import numpy
from llguidance import LLMatcher, LLTokenizer

BYTES = LLTokenizer("byte")
QUOTE = ord("'")


class Language:
    def __init__(self, lark):
        self._matcher = LLMatcher(BYTES, lark, log_level=0)
        assert not self._matcher.is_error(), self._matcher.get_error()

    def __contains__(self, sql):
        return self.begins_with(sql) and self._matcher.is_accepting()

    def begins_with(self, text):
        self._matcher.reset()
        data = list(text.encode())
        return self._matcher.try_consume_tokens(data) == len(data)

    def sentence(self, chance):
        """A random one. It fails if some prefix cannot be finished, as when the lexer has run ahead."""
        matcher, text = self._matcher, bytearray()
        matcher.reset()
        while True:
            bits = numpy.unpackbits(numpy.frombuffer(matcher.compute_bitmask(), numpy.uint8), bitorder="little")
            allowed = numpy.flatnonzero(bits[:255]).tolist()
            if matcher.is_accepting() and (not allowed or chance.random() < 0.1):
                return text.decode()
            assert allowed, (bytes(text), matcher.get_error())
            text.append(_pick(allowed, chance, may_end=matcher.is_accepting()))
            matcher.consume_token(text[-1])


def _pick(allowed, chance, *, may_end):
    """Uniform choices would spend the walk inside literals, and end most statements before their last clauses."""
    if QUOTE in allowed and len(allowed) > 60 and chance.random() < 0.4:
        return QUOTE
    if ord(" ") in allowed and (may_end or len(allowed) > 9) and chance.random() < 0.6:
        return ord(" ")
    return chance.choice(allowed)
