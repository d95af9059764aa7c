"""The functions of each branch's rules, which Snakemake wants kept apart from the rules."""
