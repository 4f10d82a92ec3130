"""The first paper's graph on a dense net, for one person in a box, any of whose joints may be absent."""
