from seqmill.formats.reads.source import Source
from seqmill.project.job import current_job
from seqmill.reads.stats.depth import depth_in_windows

with current_job() as job, job.open_engine() as engine:
    depth_in_windows(Source([job.input.reads]), job.params.window, engine).write(job.output.windows)
