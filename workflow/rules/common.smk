# The config, and the names that every branch's rules are written with.

from seqmill.project import CONFIG, lifecycle, provenance, schema
from seqmill.project.plan import Plan, refusing
from seqmill.project.rules import RUN_SCRIPT, needs, script, threads_for

if not workflow.modifier.skip_configfile:
    with refusing():
        schema.check_syntax(CONFIG)


configfile: CONFIG


plan = Plan(workflow, config)
estimated_resources = needs
