CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, status TEXT NOT NULL, lines JSON);
CREATE INDEX orders_by_customer ON orders (customer);
INSERT INTO orders (customer, status, lines) VALUES
  ('c7', 'open', '[{"item": "龙井茶", "count": 2}]'),
  ('c7', 'shipped', '[{"item": "Teapot", "count": 1}]');
