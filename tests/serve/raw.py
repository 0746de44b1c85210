"""A client that writes packets by hand. It shares no code with the proxy, and works against MySQL itself too."""

import socket
import ssl
import struct
from dataclasses import dataclass

from pymysql._auth import scramble_caching_sha2, scramble_native_password

from tests.support.database import Failure
from tests.support.proxy import PASSWORD

SHA2, NATIVE = b"caching_sha2_password", b"mysql_native_password"
WITH_DB, SSL, PLUGIN_AUTH, DEPRECATE_EOF, QUERY_ATTRIBUTES = 1 << 3, 1 << 11, 1 << 19, 1 << 24, 1 << 27
USUAL = 1 | 1 << 9 | 1 << 13 | 1 << 15 | PLUGIN_AUTH
FULL = 0xFFFFFF
OK = "OK"


@dataclass
class Result:
    columns: list  # the definitions, as sent
    rows: list  # the payloads, as sent
    status: int
    warnings: int

    @property
    def cells(self):
        """Of rows in the text protocol."""
        return [strings(row) for row in self.rows]


@dataclass
class Statement:
    id: int
    parameter_count: int
    columns: list


def counted(data):
    size = len(data)
    for limit, prefix, width in ((251, b"", 1), (1 << 16, b"\xfc", 2), (1 << 24, b"\xfd", 3), (1 << 64, b"\xfe", 8)):
        if size < limit:
            return prefix + size.to_bytes(width, "little") + data


def strings(payload):
    found, at = [], 0
    while at < len(payload):
        first, width = payload[at], {0xFC: 2, 0xFD: 3, 0xFE: 8}.get(payload[at], 0)
        size = 0 if first == 0xFB else int.from_bytes(payload[at + 1 : at + 1 + width], "little") if width else first
        at += 1 + width + size
        found.append(None if first == 0xFB else payload[at - size : at])
    return found


def integer(number):
    """A parameter: its type and its bytes."""
    return 8, struct.pack("<q", number)


def text(data):
    return 254, counted(data)


def _execution(statement, parameters, with_types, flags):
    payload = struct.pack("<BIBI", 0x17, statement.id, flags, 1)
    if parameters:
        nulls = sum(1 << index for index, (_, data) in enumerate(parameters) if data is None)
        payload += nulls.to_bytes((len(parameters) + 7) // 8, "little") + bytes([with_types])
        payload += b"".join(struct.pack("<H", kind) for kind, _ in parameters if with_types)
        payload += b"".join(data or b"" for _, data in parameters)
    return payload


class Raw:
    def __init__(self, server, flags=0, collation=255):
        self.socket = socket.create_connection((server.host, server.port), timeout=60)
        self.input = self.socket.makefile("rb")
        self.flags, self.collation, self.sequence = USUAL | flags, collation, 0
        self.greeting = self.read()
        self.version, _, rest = self.greeting[1:].partition(b"\0")
        self.id = int.from_bytes(rest[:4], "little")
        self.nonce = rest[4:12] + rest[31:43]
        self.offered = int.from_bytes(rest[13:15] + rest[18:20], "little")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()

    def log_in(self, user, password=PASSWORD, database="", plugin=SHA2):
        prefix = struct.pack("<IIB23x", self.flags | WITH_DB, 1 << 24, self.collation)
        if self.flags & SSL:
            self.write(prefix)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            self.input.close()
            self.socket = context.wrap_socket(self.socket)
            self.input = self.socket.makefile("rb")
        proof = counted(self._prove(plugin, password, self.nonce))
        named = plugin + b"\0" if self.flags & PLUGIN_AUTH else b""
        self.write(prefix + f"{user}\0".encode() + proof + f"{database}\0".encode() + named)
        return self._finish_login(password)

    def change_user(self, user, password=PASSWORD, database=""):
        self.send(f"\x11{user}\0\0{database}\0".encode() + struct.pack("<H", self.collation) + SHA2 + b"\0")
        return self._finish_login(password)

    def _finish_login(self, password):
        while (reply := self.read())[0] in (0x01, 0xFE):
            if reply[0] == 0xFE:
                plugin, _, nonce = reply[1:].partition(b"\0")
                self.write(self._prove(plugin, password, nonce[:20]))
            else:
                assert reply == b"\x01\x03", "the login left the fast path"
        return self._failure(reply) or OK

    @staticmethod
    def _prove(plugin, password, nonce):
        prove = {SHA2: scramble_caching_sha2, NATIVE: scramble_native_password}.get(plugin)
        return prove(password.encode(), nonce) if prove else b"?"

    def write(self, payload):
        for start in range(0, len(payload) + 1, FULL):
            piece = payload[start : start + FULL]
            self.socket.sendall(len(piece).to_bytes(3, "little") + bytes([self.sequence]) + piece)
            self.sequence = (self.sequence + 1) % 256

    def read(self):
        payload = b""
        while True:
            header = self.input.read(4)
            if len(header) < 4:
                raise ConnectionError("closed")
            assert header[3] == self.sequence, "a packet is out of order"
            self.sequence = (self.sequence + 1) % 256
            size = int.from_bytes(header[:3], "little")
            payload += self.input.read(size)
            if size < FULL:
                return payload

    def is_closed(self):
        try:
            self.input.read()
        except TimeoutError:
            return False
        except ConnectionError:
            pass
        return True

    def send(self, payload):
        self.sequence = 0
        self.write(payload)

    def command(self, payload):
        self.send(payload)
        return self.reply()

    def query(self, sql):
        return self.command(b"\x03" + (sql if isinstance(sql, bytes) else sql.encode()))

    def ping(self):
        return self.command(b"\x0e")

    def reply(self):
        first = self.read()
        if first[0] in (0x00, 0xFF):
            return self._failure(first) or OK
        columns = self._definitions(first[0] if first[0] < 0xFB else int.from_bytes(first[1:], "little"))
        return self.rest_of_list(columns)

    def rest_of_list(self, columns=()):
        rows = []
        while (payload := self.read())[0] < 0xFE or len(payload) >= FULL:
            rows.append(payload)
        if failure := self._failure(payload):
            return failure
        if self.flags & DEPRECATE_EOF:
            return Result(columns, rows, *struct.unpack("<3xHH", payload))
        return Result(columns, rows, *reversed(struct.unpack("<xHH", payload)))

    def prepare(self, sql):
        self.send(b"\x16" + sql.encode())
        first = self.read()
        if failure := self._failure(first):
            return failure
        statement_id, column_count, parameter_count = struct.unpack("<xIHH3x", first)
        self._definitions(parameter_count)
        return Statement(statement_id, parameter_count, self._definitions(column_count))

    def execute(self, statement, *parameters, with_types=True, flags=0):
        """Each parameter is a type and its bytes, which are None for NULL."""
        return self.command(_execution(statement, parameters, with_types, flags))

    def open_cursor(self, statement, *parameters, with_types=True):
        """A Result without rows. Its status says whether there is a cursor."""
        self.send(_execution(statement, parameters, with_types, 1))
        first = self.read()
        if first[0] in (0x00, 0xFF):
            return self._failure(first) or OK
        return self.rest_of_list([self.read() for _ in range(first[0])])

    def fetch(self, statement, count):
        self.send(struct.pack("<BII", 0x1C, statement.id, count))
        return self.rest_of_list()

    def send_long_data(self, statement, index, data):
        self.send(struct.pack("<BIH", 0x18, statement.id, index) + data)

    def _definitions(self, count):
        definitions = [self.read() for _ in range(count)]
        if count and not self.flags & DEPRECATE_EOF:
            assert len(self.read()) == 5, "an EOF packet must end the definitions"
        return definitions

    @staticmethod
    def _failure(payload):
        if payload[0] == 0xFF:
            return Failure(int.from_bytes(payload[1:3], "little"), payload[9:].decode(errors="replace"))
