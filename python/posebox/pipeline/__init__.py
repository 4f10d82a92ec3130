"""From a request such as `make lsp-eval` to the steps that answer it. See docs/architecture.md."""
