CREATE TABLE slots (time TEXT PRIMARY KEY, customer TEXT);
INSERT INTO slots VALUES ('09:00', 'c3'), ('10:00', NULL), ('11:00', NULL);
