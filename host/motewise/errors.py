"""The one exception that users see."""


class MotewiseError(Exception):
    """Bad input or a failed device. The message names the file, the place and the cure."""
