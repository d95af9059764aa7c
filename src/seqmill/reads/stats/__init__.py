"""Questions about reads. Each command is one function that returns a `Report`: Arrow data, or text."""
