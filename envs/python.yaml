# For rules that call no outside program. Scripts always run in the Python that seqmill is installed in.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bash
