"""One module for each group of commands. Every command loads them all, so they import heavy things late."""
