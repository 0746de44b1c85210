"""Steps through the lexemes of one command."""

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.scan import Kind, Lexeme, scan, syntax_error

_MAX_DIGITS = 20


class Reader:
    def __init__(self, text: str, *, ansi_quotes: bool) -> None:
        self._text = text
        self._lexemes = scan(text, ansi_quotes=ansi_quotes)
        self.position = 0
        self.placeholders = 0  # read so far

    def peek(self, ahead: int = 0) -> Lexeme:
        return self._lexemes[min(self.position + ahead, len(self._lexemes) - 1)]

    def take(self) -> Lexeme:
        lexeme = self.peek()
        self.position += 1
        self.placeholders += lexeme.kind is Kind.PLACEHOLDER
        return lexeme

    def accept(self, *phrases: str) -> str | None:
        """Read the first of these phrases that comes next."""
        for phrase in phrases:
            keys = phrase.split()
            if all(self.peek(ahead).key == key for ahead, key in enumerate(keys)):
                self.position += len(keys)
                return phrase
        return None

    def expect(self, *phrases: str) -> str:
        if phrase := self.accept(*phrases):
            return phrase
        raise self.error(f"Expected {' or '.join(phrases)}.")

    def name(self) -> str:
        if self.peek().kind not in (Kind.WORD, Kind.NAME):
            raise self.error("Expected a name; put one with unusual characters in backticks.")
        return self.take().text

    def name_or_text(self) -> str:
        return self.text() if self.peek().kind is Kind.STRING else self.name()

    def text(self) -> str:
        if self.peek().kind is not Kind.STRING:
            raise self.error("Expected text in single quotes.")
        return self.take().text

    def integer(self) -> int:
        if self.peek().kind is not Kind.INTEGER or len(self.peek().text) > _MAX_DIGITS:
            raise self.error(f"Expected a whole number of at most {_MAX_DIGITS} digits.")
        return int(self.take().text)

    def table(self) -> tuple[str | None, str]:
        """A table's database, if one is given, and its name."""
        first = self.name()
        return (first, self.name()) if self.accept(".") else (None, first)

    def rest(self) -> str:
        """The text that is left, without a final comment or `;`. Its parentheses pair up, so it can be enclosed."""
        if self.at_end:
            raise self.error("Something is missing.")
        start, depth = self.peek().start, 0
        while self.peek().kind is not Kind.END:
            depth += {"(": 1, ")": -1}.get(self.peek().key, 0)
            if depth < 0:
                raise self.error("That parenthesis was never opened.")
            end = self.take().end
        return self._text[start:end]

    @property
    def at_end(self) -> bool:
        return self.peek().kind is Kind.END

    def error(self, advice: str) -> Refusal:
        return syntax_error(self._text, self.peek().start, advice)


def not_read_only(what: str) -> Refusal:
    return Refusal(Reason.NOT_READ_ONLY, f"{what} would change the server, and this connection can only read.")
