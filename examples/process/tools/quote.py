"""Reads a parcel from stdin, and writes its price to stdout."""

import json
import math
import sys

REFUSED = 65
PER_KILOGRAM = {"华东": 6, "华北": 8}

parcel = json.load(sys.stdin)
if parcel["region"] not in PER_KILOGRAM:
    print(f"Parcels go only to {', '.join(PER_KILOGRAM)}.", file=sys.stderr)
    sys.exit(REFUSED)
json.dump({"price": math.ceil(parcel["grams"] / 1000) * PER_KILOGRAM[parcel["region"]], "currency": "CNY"}, sys.stdout)
