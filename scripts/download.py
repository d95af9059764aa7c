import shutil

from seqmill.files import whole
from seqmill.project.job import current_job

with current_job() as job, whole(job.output.file) as kept:
    shutil.copyfile(job.input.remote, kept)  # the storage plugin has fetched it, and removes its copy
