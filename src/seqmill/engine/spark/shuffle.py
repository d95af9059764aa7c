"""Spark's shuffle with bytes for records, and readers that each take any set of its partitions, here called slots.

PySpark has words for neither: its `partitionBy` holds back and pickles up to a thousand records of any size, and
DataFrames copy each value many times and must know the readers before the sizes. So these few calls go to the JVM.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from pyspark import RDD
from pyspark.serializers import NoOpSerializer


def as_bytes(rdd: RDD, produce: Callable[[int, Iterable[Any]], Iterator[Any]]) -> RDD:
    """`produce(partition number, items)` yields bytes, which are not pickled."""
    produced: Any = rdd.mapPartitionsWithIndex(produce)
    produced._bypass_serializer = True
    return RDD(produced._jrdd, rdd.context, NoOpSerializer())


def union(rdds: Sequence[RDD]) -> RDD:
    return rdds[0] if len(rdds) == 1 else rdds[0].context.union(list(rdds))


class Shuffle:
    """Of an RDD that yields a slot's number, as eight big-endian bytes, and then a record for it, in turn."""

    def __init__(self, keyed: RDD, slots: int, name: str) -> None:
        self.slots, self._context = slots, keyed.context
        jvm: Any = keyed.context._jvm
        spark = jvm.org.apache.spark
        pairs = jvm.PairwiseRDD(keyed._jrdd.rdd()).asJavaPairRDD().setName(name)
        shuffled = pairs.partitionBy(spark.HashPartitioner(slots))
        # With Kryo, Spark sorts and merges records without deserialising them.
        shuffled.rdd().setSerializer(spark.serializer.KryoSerializer(keyed.context._jsc.sc().getConf()))
        self._records = jvm.PythonRDD.valueOfPair(shuffled)
        self._prune = spark.rdd.PartitionPruningRDD.create
        self._bits = jvm.java.util.BitSet.valueOf
        self._set = getattr(getattr(jvm.scala.collection.immutable, "BitSet$"), "MODULE$").fromBitMaskNoCopy

    def only(self, slots: Sequence[int]) -> RDD:
        wanted = np.zeros(max(slots) + 1, bool)  # a mask takes one call to the JVM; a list, one for each number
        wanted[slots] = True
        predicate = self._set(self._bits(np.packbits(wanted, bitorder="little").tobytes()).toLongArray())
        pruned = self._records.wrapRDD(self._prune(self._records.rdd(), predicate))
        return RDD(pruned, self._context, NoOpSerializer())
