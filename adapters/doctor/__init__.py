"""What is wrong with a project, judged from its config, its application and the live Redis."""
