"""When an incident opens, repeats and closes, who is told, and where that is stored."""
