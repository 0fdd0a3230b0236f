"""From a config, or a URL, to a project with its connections resolved."""
