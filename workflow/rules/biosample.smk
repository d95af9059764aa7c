# The biosample branch.
