# A branch runs only if it has a section here. Paths are relative to the project's folder.
samples: config/samples.tsv
