"""The searched sequences as people see them: the workflow's annotation, then tasks' hits, then corrections."""
