"""The limits on inputs. The largest sizes are well above real use; docs/formats.md lists them."""

MAX_PIXELS = 1 << 28  # of an image
MIN_SIDE = 8
MIN_BOX_SCORE = 0.3  # by default, another tool's detections under this are left out
VIDEO_RATE = 7.5  # by default, so many frames of each second are looked at
MAX_PROTOTXT_BYTES = 4 << 20
MAX_NESTING = 50
MAX_BLOB_VALUES = 2**31 - 1  # Caffe's own
MAX_NET_BYTES = 128 * 10**9  # of a net's blobs and weights together
MAX_UNPACKED_BYTES = 200 * 10**9  # of an archive
MAX_UNPACKED_FILES = 2_000_000
