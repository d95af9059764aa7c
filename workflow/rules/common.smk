# The config, and the names that every branch's rules are written with.

from seqmill.project import CONFIG, lifecycle, provenance, schema
from seqmill.project.branches.reads import reference_for, sample_files
from seqmill.project.plan import Plan, refusing
from seqmill.project.rules import RUN_SCRIPT, needs, one_of, script, threads_for

if not workflow.modifier.skip_configfile:
    with refusing():
        schema.check_syntax(CONFIG)


configfile: CONFIG


plan = Plan(workflow, config)

# For the branches on reads, k-mers and variants.
samples = sample_files(plan)
engine = {name: plan.config.get(name) for name in ("engine", "spark", "spill_dir")}  # no result depends on these
engine_mb = {"local": 1500, "spark": 3500}[plan.config["engine"]]  # for the smallest input
