from seqmill.formats.reads.source import Source
from seqmill.project.job import current_job
from seqmill.reads.stats.flagstat import flagstat

with current_job() as job, job.open_engine() as engine:
    flagstat(Source([job.input.reads]), engine).write(job.output.counts)
