# Fetching the inputs that the branches named by URL, and recording what the results were made from.


# Compute nodes often have no internet, and a job's resources follow from the size of a file that is here.
rule download:
    input:
        remote=lambda wildcards: storage(plan.downloads[wildcards.name]),
    output:
        file="downloads/{name}",
    log:
        "logs/download/{name}.log",
    benchmark:
        "logs/download/{name}.benchmark.tsv"
    wildcard_constraints:
        name="[0-9a-f]{12}-[^/]+",
    localrule: True
    threads: 1
    resources:
        **needs(mb=200),
    params:
        **script("download", version=1),
    conda:
        "../../envs/python.yaml"
    shell:
        RUN_SCRIPT


rule checksums:
    input:
        files=lambda wildcards: list(plan.inputs.values()),
    output:
        sums="results/provenance/inputs.sha256",
    log:
        "logs/checksums/all.log",
    benchmark:
        "logs/checksums/all.benchmark.tsv"
    threads: threads_for(mb_per_thread=10_000, most=4)
    resources:
        **needs(seconds_per_gb=5),
    params:
        **script("checksums", version=1),
    conda:
        "../../envs/python.yaml"
    shell:
        RUN_SCRIPT


rule provenance:
    input:
        sums=rules.checksums.output.sums,
        results=plan.targets,
    output:
        record="results/provenance/run.json",
    log:
        "logs/provenance/all.log",
    benchmark:
        "logs/provenance/all.benchmark.tsv"
    localrule: True
    threads: 1
    resources:
        **needs(mb=200),
    params:
        **script("provenance", version=1, untracked={"sources": provenance.sources(plan)}),
    conda:
        "../../envs/python.yaml"
    shell:
        RUN_SCRIPT


plan.result("Versions and checksums", "results/provenance/run.json")
