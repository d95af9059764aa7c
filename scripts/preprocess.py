from seqmill.formats.reads.sink import Target
from seqmill.formats.reads.source import Source
from seqmill.project.job import current_job
from seqmill.reads.preprocess.pipeline import preprocess
from seqmill.reads.preprocess.steps import Steps

with current_job() as job, job.open_engine() as engine:
    steps = Steps(
        **job.params.steps,
        known_sites=job.input.known_sites,
        apply_table=job.input.apply_table or None,
        metrics=getattr(job.output, "metrics", None),
        recal_table=getattr(job.output, "recal_table", None),
    )
    source = Source(job.input.reads, job.params.where, reference=job.input.reference or None)
    preprocess(source, Target(job.output.reads), steps, engine)
