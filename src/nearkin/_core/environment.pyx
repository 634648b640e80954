"""The process's variables, for code that reads one in every call: `os.environ` takes a microsecond to miss."""

from libc.stdlib cimport getenv


def variable(const char* name):
    """Its value in bytes, which are empty if it is not set."""
    cdef const char* value = getenv(name)
    return b"" if value == NULL else <bytes>value
