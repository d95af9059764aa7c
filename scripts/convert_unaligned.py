from seqmill.formats.reads.sink import Target
from seqmill.formats.reads.source import Source
from seqmill.project.job import current_job
from seqmill.reads.convert import convert

with current_job() as job, job.open_engine() as engine:
    convert(Source(job.input.reads), Target(job.output.reads), engine)
