from seqmill.project.job import current_job
from seqmill.project.provenance import write_record

with current_job() as job:
    write_record(job.params.sources, job.output.record)
