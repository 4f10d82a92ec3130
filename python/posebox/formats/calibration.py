"""int8.json: what a model needs to run in 8-bit integers. It is no part of the model's fingerprint."""

CALIBRATION = "int8.json"
Ranges = dict[
    str, tuple[float, float]
]  # the least and greatest value of each blob, by the layer that makes it
