"""A module for each workflow, since Temporal's sandbox imports that module again for every run."""
