from pathlib import Path

from seqmill.biosample.download import download
from seqmill.project.job import current_job

with current_job() as job:
    download(job.params.url, Path(job.output.file))
