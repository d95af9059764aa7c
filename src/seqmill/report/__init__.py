"""The report of a run: one HTML file that needs nothing else.

Each branch's module reads that branch's results and returns a `parts.Section`, and `page.write_report` joins them.
"""

from pathlib import Path

BASE_STYLE = Path(__file__).with_name("templates") / "base.css"  # the workbench's too
