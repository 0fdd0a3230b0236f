"""Errors whose message is written for the user. The command line prints them and exits 2."""


class WatchbillError(Exception):
    """Something that the user can put right. The message names the cause and holds no secret."""


class ConfigError(WatchbillError):
    """The config, or the application that it names, cannot be used as it is."""


class UnreachableError(WatchbillError):
    """Redis or the broker does not answer, or refuses us."""
