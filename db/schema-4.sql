-- From version 3 to 4: the description of the machine that a tracker asks for.

ALTER TABLE repros ADD COLUMN environment TEXT NOT NULL DEFAULT '';
