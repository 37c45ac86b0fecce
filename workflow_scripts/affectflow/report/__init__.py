"""The report's page, tables and figures. `sections` has what each experiment contributes."""
