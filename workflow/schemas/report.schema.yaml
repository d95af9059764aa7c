$schema: https://json-schema.org/draft/2020-12/schema
description: "One HTML file about the run. It has no settings; `report: false` switches it off."
type: object
additionalProperties: false
