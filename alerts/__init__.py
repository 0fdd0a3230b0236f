"""The checker, its rules, incident state and Slack."""
