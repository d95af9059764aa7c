"""The Spark engine: the same tasks in executors' Python workers, and Spark's own shuffle between stages.

A stage is a DataFrame with a row for each run of Arrow data that a task sent to a bucket, kept on the executors' disks.
Once all have run, the buckets' sizes are known and partitions are planned as on the local engine; the shuffle then
moves those rows without looking inside. What a lost executor held, Spark computes again.
"""
