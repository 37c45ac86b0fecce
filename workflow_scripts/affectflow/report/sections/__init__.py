"""The sentences, tables and figures of each experiment: one module a question, for any metric.

A protocol's package has two entry points, which take the experiment's `Results`: `build_summary`
returns a `report.summary.Summary`, and `draw_figures` yields each `CaptionedFigure`, the leading
one first. They build a `RunTable` once and pass it to the modules of their questions.

In a question's module, `describe_*` returns a sentence, `build_*_table` a `Table` and `draw_*` a
`CaptionedFigure`. An empty sentence or table is dropped. `report.formatting` formats numbers from
the `Metric`, and `verdicts` words the verdicts. Matplotlib loads only with the first figure.
"""
