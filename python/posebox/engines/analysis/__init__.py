"""What a net is, worked out from its prototxt alone: its wiring, shapes and faults."""
