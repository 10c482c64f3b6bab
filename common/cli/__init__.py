"""The command line: parse options, call the workflow, and write its results."""
