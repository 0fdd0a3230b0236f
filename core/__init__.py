"""Everything that is the same for every framework. Imports no framework and no Slack."""
