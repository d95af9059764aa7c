from seqmill.formats.reads.source import Source
from seqmill.kmers import count_kmers
from seqmill.project.job import current_job

with current_job() as job, job.open_engine() as engine:
    source = Source(job.input.reads, job.params.kmers.pop("where", None), reference=job.input.reference or None)
    count_kmers(source, job.output.counts, engine, histogram=job.output.histogram, **job.params.kmers)
