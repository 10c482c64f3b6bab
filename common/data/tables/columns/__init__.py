"""One ColumnParser for each column type: numbers, categories, dates and free text."""
