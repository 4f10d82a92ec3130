"""One thin script per stage or command; each is also a subcommand of `posebox`."""
