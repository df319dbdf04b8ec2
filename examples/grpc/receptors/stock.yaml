id: stock
type: grpc
spec: ../stock.proto
base_url: http://127.0.0.1:7812
operations:
  - id: ListItems
  - id: Reserve
    level: execute
