# The search branch.
