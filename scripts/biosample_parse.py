from seqmill.biosample.pipeline import parse_share
from seqmill.project.job import current_job

if __name__ == "__main__":
    with current_job() as job:
        parse_share(
            job.input.xml,
            share=int(job.wildcards.share),
            shares=job.params.shares,
            max_biosamples=job.params.max_biosamples,
            envo=next(iter(job.input.envo), None),
            work=job.params.work,
            threads=job.threads,
        )
