from seqmill.biosample.pipeline import ingest
from seqmill.project.job import current_job

if __name__ == "__main__":
    with current_job() as job:
        summary = ingest(
            job.input.xml,
            out=job.output.tables,
            replace=True,
            max_biosamples=job.params.max_biosamples,
            envo=next(iter(job.input.envo), None),
            work=job.params.work,
            threads=job.threads,
        )
        print(summary)
