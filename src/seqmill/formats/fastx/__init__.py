"""FASTQ and FASTA: text to the reads table and back."""

COMPRESSED = ("", ".gz", ".bgz", ".bz2", ".xz", ".zst")
INTERLEAVED = (".ifq", ".ifastq")
FASTQ = (".fastq", ".fq", *INTERLEAVED)
FASTA = (".fasta", ".fa", ".fna", ".fas", ".ffn", ".fsa")
INPUT_NAMES = tuple(name + end for name in (*FASTQ, *FASTA) for end in COMPRESSED)
OUTPUT_NAMES = tuple(name + end for name in (*FASTQ, *FASTA) for end in ("", ".gz"))
