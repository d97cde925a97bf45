"""Every analysis, as Python's users and the commands both call it."""

import logging

# With no handler at all, logging would print warnings to stderr by itself.
logging.getLogger("xrate").addHandler(logging.NullHandler())
