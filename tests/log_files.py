"""A small log, and ways to write it down."""

import csv
import io

HEADER = "search_id,time,user_id,query,arm,device,ad_id,advertiser_id,bid,pctr,position,click,price"
LOG = f"""{HEADER}
s1,2025-03-23 10:00:00,u1,red shoes,control,mobile,a1,v1,1.5,0.05,1,1,0.75
s1,2025-03-23 10:00:00,u1,red shoes,control,mobile,a2,v2,0.8,0.04,2,0,0.25
s1,2025-03-23 10:00:00,u1,red shoes,control,mobile,a3,v2,0.5,0.01,,,
s2,2025-03-23 21:30:00,u2,weather,explore,desktop,,,,,,,
s3,2025-03-24 08:15:00,u2,red shoes,explore,desktop,a2,v2,0.8,0.04,1,0,0.5
s3,2025-03-24 08:15:00,u2,red shoes,explore,desktop,a1,v1,1.5,0.05,4,1,1.25
"""


def records(text=LOG):
    return list(csv.DictReader(io.StringIO(text)))


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def changed(at, **values):
    """LOG with other values in one row."""
    return as_csv([row | values if number == at else row for number, row in enumerate(records())])


def without(*columns):
    return as_csv([{name: cell for name, cell in row.items() if name not in columns} for row in records()])


def saved(folder, content=LOG, name="log.csv"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name
