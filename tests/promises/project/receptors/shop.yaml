id: shop
type: http
# An approval binds the destination, so it never changes. The proxy leads to whichever port the test's shop has.
base_url: http://shop.invalid
network: { proxy: { env: SHOP_URL } }
auth: { type: bearer, token: { secret: token } }
operations:
  - id: list_orders
    method: GET
    path: /orders
    versions: { v2: { path: /v2/orders } }
  - { id: list_prices, method: GET, path: /prices }
  - { id: order, method: POST, path: /orders, level: execute, parameters: { properties: { item: { type: string } } } }
  - { id: ship, method: POST, path: /parcels, level: execute, parameters: { properties: { item: { type: string } } } }
  - { id: give_coupon, method: POST, path: /coupons, level: execute, deduplicate: false }
  - { id: refund, method: POST, path: /refunds, parameters: { properties: { item: { type: string } } } }
