"""Durable waits for AI agents: declare a condition, end the Turn, get exactly one follow-up."""

# Names load on first use, because the command and its hooks live under this package too and
# must start without pydantic.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from wakeon._public import *  # noqa: F403
else:

    def __getattr__(name):
        if not (name[0].isupper() or name in ("render", "__all__")):
            raise AttributeError(f"module 'wakeon' has no attribute {name!r}")
        import wakeon._public

        return getattr(wakeon._public, name)

    def __dir__():
        return __getattr__("__all__")


__version__ = "0.1.0"
