# The names that every branch's rules are written with.

from seqmill.project.plan import Plan
from seqmill.project.rules import RUN_SCRIPT, needs, script, threads_for

plan = Plan(workflow, config)
