"""The subcommands of `affectflow`."""
