id: shop
type: graphql
spec: shop/schema.graphql
base_url: http://127.0.0.1:7811/graphql
operations:
  - id: order
  - id: cancelOrder
    selection: "{ id status }"
