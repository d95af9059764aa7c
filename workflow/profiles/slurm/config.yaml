# Slurm. The queue, the account and the rest are in the cluster section of config/config.yaml.
__use_yte__: true
__definitions__:
  - from subprocess import getstatusoutput

executor: slurm
# Left to itself the plugin asks sacct, and waits for ever where the cluster keeps no accounts.
slurm-status-command: ?"squeue" if getstatusoutput("sacct --noheader --allocations --starttime now")[0] else "sacct"
slurm-logdir: logs/cluster
slurm-no-requeue: true
slurm-init-seconds-before-status-checks: 10
jobs: 100
local-cores: 2
retries: 2
latency-wait: 60
rerun-incomplete: true
scheduler: greedy
