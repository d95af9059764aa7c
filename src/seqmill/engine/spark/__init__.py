"""The Spark engine: the same tasks in executors' Python workers, and Spark's own shuffle between stages.

Every stage ends in a shuffle, written once, whose records are whole Arrow batches that the JVM never looks inside.
The driver then learns the buckets' sizes, plans partitions as the local engine does, and each task of a later stage
fetches just its buckets, however many stages read them. What a lost executor held, Spark computes again.
"""
