$schema: https://json-schema.org/draft/2020-12/schema
description: The top level of config/config.yaml. Each branch's section has a schema of its own, named after it.
type: object
additionalProperties: false
properties:
  samples:
    description: The sample sheet.
    type: string
    default: config/samples.tsv
  reads: &branch
    type: [object, boolean, "null"]
  kmers: *branch
  variants: *branch
  search: *branch
  biosample: *branch
  report:
    type: [object, boolean]
    default: true
