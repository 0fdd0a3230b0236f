"""Reading a project's deployment files, worker commands and source, for `watchbill init`."""
