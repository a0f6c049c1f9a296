-- From version 2 to 3: how rounding grows through the layers of an audited model.

ALTER TABLE repros ADD COLUMN layers JSON TEXT NOT NULL DEFAULT '[]';
