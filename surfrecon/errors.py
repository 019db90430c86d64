"""What surfrecon raises and warns with."""


class InputError(ValueError):
    """A file, array or option cannot be used. The message names the cause."""


class InputWarning(UserWarning):
    """The input was usable, but the result may not be what its owner expects."""
