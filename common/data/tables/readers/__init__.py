"""One TableSource for each table format: delimited text, workbooks and data frames."""
