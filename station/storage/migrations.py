"""The tables of songs.sqlite, as one migration script per format version."""

BLOCK_SIZE = 256  # record numbers per checksum; the triggers below repeat it
MIGRATIONS = (
    """
    CREATE TABLE records (
        number INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        id TEXT NOT NULL,
        station TEXT NOT NULL,
        revision INTEGER NOT NULL,
        sent INTEGER NOT NULL,
        unnamed INTEGER NOT NULL,
        mendable_boot TEXT,
        event TEXT NOT NULL,
        UNIQUE (kind, id, station)
    );
    CREATE INDEX unsent ON records (number) WHERE NOT sent;
    CREATE INDEX unnamed ON records (number) WHERE unnamed;
    CREATE INDEX mendable ON records (mendable_boot) WHERE mendable_boot NOT NULL;
    CREATE VIEW songs AS SELECT number, id, station, sent, event FROM records WHERE +kind = 'song';
    CREATE TABLE features (number INTEGER PRIMARY KEY REFERENCES records, packed BLOB NOT NULL);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)
    """,
    # A block has a checksum only while its records are validated and unchanged, whoever writes them.
    # A collector keeps a receipt for the message that each of its records came from.
    """
    ALTER TABLE records ADD COLUMN was_sent INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE checksums (block INTEGER PRIMARY KEY, value INTEGER NOT NULL);
    CREATE TRIGGER inserted AFTER INSERT ON records
        BEGIN DELETE FROM checksums WHERE block = new.number / 256; END;
    CREATE TRIGGER updated AFTER UPDATE OF kind, id, station, event ON records
        BEGIN DELETE FROM checksums WHERE block = new.number / 256; END;
    CREATE TABLE receipts (
        number INTEGER PRIMARY KEY REFERENCES records,
        store TEXT NOT NULL,
        serial INTEGER,
        checksum INTEGER NOT NULL
    );
    CREATE INDEX serials ON receipts (store, serial, checksum);
    CREATE TRIGGER deleted AFTER DELETE ON records BEGIN
        DELETE FROM checksums WHERE block = old.number / 256;
        DELETE FROM features WHERE number = old.number;
        DELETE FROM receipts WHERE number = old.number;
    END;
    DELETE FROM notes WHERE name GLOB 'held *'
    """,
    # The songs that were revised or deleted, so that a reader can update its copy without reading them all.
    """
    CREATE TABLE changes (sequence INTEGER PRIMARY KEY AUTOINCREMENT, number INTEGER NOT NULL UNIQUE);
    CREATE TRIGGER song_revised AFTER UPDATE OF kind, event ON records WHEN old.kind = 'song' BEGIN
        DELETE FROM changes WHERE number = old.number;
        INSERT INTO changes (number) VALUES (old.number);
    END;
    CREATE TRIGGER record_deleted AFTER DELETE ON records BEGIN
        DELETE FROM changes WHERE number = old.number;
        INSERT INTO changes (number) VALUES (old.number);
    END
    """,
    # A record has a receipt per store, since a cloned card holds the records of its original.
    """
    CREATE TABLE former_receipts AS SELECT * FROM receipts;
    DROP TABLE receipts;
    CREATE TABLE receipts (
        number INTEGER NOT NULL REFERENCES records,
        store TEXT NOT NULL,
        serial INTEGER,
        checksum INTEGER NOT NULL,
        UNIQUE (number, store)
    );
    INSERT INTO receipts SELECT * FROM former_receipts;
    DROP TABLE former_receipts;
    CREATE INDEX serials ON receipts (store, serial, checksum)
    """,
)
