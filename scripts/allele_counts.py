from seqmill.formats.located import Source
from seqmill.project.job import current_job
from seqmill.variants.allele_counts import write_allele_counts

with current_job() as job, job.open_engine() as engine:
    write_allele_counts(Source([job.input.variants]), job.output.counts, engine)
