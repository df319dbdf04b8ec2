"""Large JSON of the kinds that cost the most for their size."""

import json
import zlib
from functools import lru_cache

MIB = 1 << 20
GZIP_FORMAT = 31

# A list counts as three values, as docs/settings.md has it, and so does an object.
TINY = b'{"a":1}'
VALUES_OF_TINY = 4
ROW = (
    b'{"id":100001,"name":"Customer 000001","email":"c000001@example.com","total":12.5,"paid":true,'
    b'"tags":["a","b"],"address":{"city":"Hangzhou","zip":"310000"}}'
)


@lru_cache(maxsize=2)
def make(kind: str, size: int) -> bytes:
    """A payload of about `size` bytes; or, for the tiny kinds, of that many values."""
    match kind:
        case "text":
            return b'"' + b"x" * size + b'"'
        case "rows":
            return _list_of(ROW, size // (len(ROW) + 1))
        case "tiny":
            return _list_of(TINY, size // VALUES_OF_TINY)
        case "quoted":
            return json.dumps(make("tiny", size).decode()).encode()
        case "gzip":
            return _gzipped_text(size)
        case _:
            raise ValueError(f"there is no payload of the kind {kind!r}")


def _gzipped_text(size: int) -> bytes:
    packer = zlib.compressobj(level=1, wbits=GZIP_FORMAT)
    pieces = [packer.compress(b"x" * min(MIB, size - start)) for start in range(0, size, MIB)]
    return b"".join(pieces) + packer.flush()


def _list_of(item: bytes, count: int) -> bytes:
    return b"[" + b",".join([item] * count) + b"]"
