"""The report sections of `protocol: ssl`."""
