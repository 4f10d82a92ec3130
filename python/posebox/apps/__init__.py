"""What the commands and the Python API both call: estimate, embed, search and export."""
