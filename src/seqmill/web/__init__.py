"""The workbench: a project's results in a browser, with corrections and tasks.

`api` is the JSON API, and `pages` shows what it returns; every request passes `guard` first. Results are read from
the workflow's Parquet files. What people add lies in PostgreSQL (`store`), out of the workflow's reach.
Like a rule's script, everything here runs in the project's folder.
"""
