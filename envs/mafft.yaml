channels:
  - conda-forge
  - bioconda
  - nodefaults
dependencies:
  - mafft =7
