id: shipping
type: process
command: [/usr/bin/python3, tools/quote.py]
sandbox: { read: [tools], memory: 128 MiB }
operations:
  - id: quote
    level: read
    description: Work out what a parcel costs to ship.
    parameters:
      required: [region, grams]
      properties: { region: { type: string }, grams: { type: integer, minimum: 1 } }
