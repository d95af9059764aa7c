from seqmill.formats.reads.source import Source
from seqmill.project.job import current_job
from seqmill.reads.plugins import run_plugin

with current_job() as job, job.open_engine() as engine:
    plugin = job.params.plugin
    run_plugin(plugin["function"], Source([job.input.reads]), job.output.table, engine, arguments=plugin["arguments"])
