"""Getting letters to Slack and to apprise: wording, transport, and retries in order."""
