"""What SAM, BAM and CRAM share: the header and the flags."""
