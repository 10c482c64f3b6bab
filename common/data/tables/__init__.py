"""Read tables from delimited text, workbooks and data frames, and parse their columns."""
