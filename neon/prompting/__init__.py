"""Tasks, templates and demonstrations: from a row to what a model is asked."""
