"""The text of small source files: an invented record of each PhysioNet challenge, and NDJSON."""

import json

PSV = """\
HR|Temp|MAP|FiO2|Creatinine|Age|Gender|ICULOS|SepsisLabel
NaN|NaN|NaN|NaN|NaN|70|1|3|0
104|38.4|66.5|4000|2.1|70|1|4|1
"""
TXT = """\
Time,Parameter,Value
00:00,RecordID,1
00:00,Age,54
00:00,Weight,-1
00:07,HR,73
00:30,MechVent,1
01:10,FiO2,0.5
01:10,PaO2,80
"""


def lines(resources, between="\n"):
    """Return resources as NDJSON."""
    return between.join(map(json.dumps, resources))
