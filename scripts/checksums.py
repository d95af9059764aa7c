from seqmill.project.job import current_job
from seqmill.project.provenance import write_checksums

with current_job() as job:
    write_checksums(job.input.files, job.output.sums, threads=job.threads)
