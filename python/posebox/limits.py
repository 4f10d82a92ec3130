"""The largest inputs that are accepted. Each is well above real use; docs/formats.md lists them."""

MAX_PIXELS, MIN_SIDE = 1 << 28, 8  # of an image
MAX_PROTOTXT_BYTES, MAX_NESTING = 4 << 20, 50
MAX_BLOB_VALUES = 2**31 - 1  # Caffe's own
MAX_NET_BYTES = 128 * 10**9  # of a net's blobs and weights together
MAX_UNPACKED_BYTES, MAX_UNPACKED_FILES = 200 * 10**9, 2_000_000  # of an archive
