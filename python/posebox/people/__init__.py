"""The person detector, and tracks."""
