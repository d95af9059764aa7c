channels:
  - conda-forge
  - bioconda
  - nodefaults
dependencies:
  - blast =2.16
  - diamond =2.1
