"""Read at the start: once Python has failed to list the packages, as for want of descriptors, it finds none again."""

from importlib.metadata import version

VERSION = version("sqlweir")
