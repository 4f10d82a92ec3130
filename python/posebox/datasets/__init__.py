"""One reader per data set, each giving plain records."""
