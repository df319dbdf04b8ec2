# Tools that the demo's shop lacks. The tests put their own server's URL in place of UPSTREAM.
id: extras
type: http
base_url: UPSTREAM
operations:
  - { id: photo, expose_as: shop__photo, method: GET, path: /photo }
  - id: stock
    expose_as: shop__stock
    method: GET
    path: /stock
    publish_returns: true
    returns: { type: object, required: [count], properties: { count: { type: integer } } }
    parameters: { properties: { count: { type: string } } }
