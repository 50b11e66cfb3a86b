"""Limits well above real use. Larger input is refused before it can fill the memory."""

MAX_FIELDS = 1000
MAX_COLUMNS = 10_000
MAX_VECTOR_SIZE = 4096
MAX_CELL_BYTES = 256 * 1024
MAX_LINE_LENGTH = 4 * 1024 * 1024
MAX_CONFIG_BYTES = 1024 * 1024
