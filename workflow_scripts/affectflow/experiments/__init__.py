"""The three protocols. Each returns DataFrames, which `report.sections` turns into prose."""
