"""The seqmill command as a script for spark-submit, which takes only files named .py.

spark-submit --master yarn submit.py preprocess in.bam out.parquet --sort --engine spark
"""

from seqmill.cli import main

main()
