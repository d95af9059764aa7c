"""BioSample and BioProject XML to Parquet and PostgreSQL tables. `pipeline.ingest` is the way in.

XML is cut between records (splitter), parsed in parallel into columns (nodes) and tables (samples, projects, typed),
and saved in parts that outlive a kill (parts). Those become one folder of tables (assemble), which database/ loads.
"""
