"""The command line: parse, call the layers below, show."""
