"""Writing a first config for a project, from what its source says."""
