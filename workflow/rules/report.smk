# The report branch.
