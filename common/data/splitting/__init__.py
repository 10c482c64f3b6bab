"""Split rows into training and test sets, accounting for dependent and duplicate rows."""
