"""Settings of corpora, views and experiments: validated data, and values derived from it.

Nothing here imports an implementation. The `registry` modules of `corpora`, `features` and
`experiments` map each `format`, `extractor` and `protocol` to its code.
"""
