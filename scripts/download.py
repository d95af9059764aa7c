import os
import shutil

from seqmill.files import whole
from seqmill.project.job import current_job

# The storage plugin has fetched the file, and will remove its own copy.
with current_job() as job, whole(job.output.file) as kept:
    try:
        os.link(job.input.remote, kept)
    except OSError:  # another file system, or one without links
        shutil.copyfile(job.input.remote, kept)
