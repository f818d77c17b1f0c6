"""The errors that callers meet, split by what they should do next."""


class WakeonError(Exception):
    """The base of wakeon's errors. The message is written for a person or a model to read."""

    code = "error"


class RequestRefused(WakeonError):
    """The request will not be accepted as it stands. The message says what would be."""

    code = "refused"


class UnknownWait(RequestRefused):
    """No such wait exists, or it belongs to another Session."""

    code = "unknown_wait"


class BadSettings(WakeonError):
    """The settings hold a mistake. The message names the field."""

    code = "bad_settings"


class Unavailable(WakeonError):
    """wakeon cannot serve this call now. Stored waits are safe, and the call may be repeated."""

    code = "unavailable"


class StoreUnavailable(Unavailable):
    """The store could not commit, as on a full disk. Repeat a registration under the same key."""


class StoreInUse(WakeonError):
    """Another Host owns the store."""

    code = "store_in_use"


class StoreRefused(WakeonError):
    """The file is corrupt, newer than this wakeon or not a store. It was left untouched."""

    code = "store_refused"
