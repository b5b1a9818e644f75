"""The library's stored format: its SQL schema and the encoding of its examples."""

import hashlib
import io

import numpy as np
import soundfile

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

EXAMPLE_PEAK_AMPLITUDE = 32_000  # of the 16-bit samples
AMPLITUDE_EPSILON = 1e-12

# `state.learned` is the number of the last automatic theme name. `codes` is the embedding cache, and
# `codes.maker` is the cache key.
SCHEMA_SQL = """
CREATE TABLE IF NOT EXISTS state (one PRIMARY KEY, revision INTEGER NOT NULL, learned INTEGER NOT NULL);
INSERT OR IGNORE INTO state VALUES (1, 0, 0);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    UNIQUE (kind, name)
);
CREATE TABLE IF NOT EXISTS former_names (
    name TEXT PRIMARY KEY,
    entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE
);
CREATE TABLE IF NOT EXISTS examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    digest TEXT NOT NULL,
    flac BLOB NOT NULL,
    UNIQUE (entry, digest)
);
CREATE TABLE IF NOT EXISTS codes (
    example INTEGER NOT NULL REFERENCES examples ON DELETE CASCADE,
    maker TEXT NOT NULL,
    code BLOB NOT NULL,
    PRIMARY KEY (example, maker)
)
"""
# The digest tells libraries apart, and the row id, which is never reused, the entries of one.
NEW_UID_SQL = """(
    SELECT printf('%.8s%x', digest, entries.id) FROM examples AS first
    WHERE first.entry = entries.id ORDER BY first.id LIMIT 1
)"""
# The rows of `name_history` that a library of format 1 implies.
FORMER_NAMES_SQL = f"""
SELECT former_names.name, NULL, revision, {NEW_UID_SQL} FROM former_names JOIN entries ON entry = id, state
"""
MIGRATIONS = (
    SCHEMA_SQL,
    f"""
    ALTER TABLE entries ADD COLUMN uid TEXT;
    UPDATE entries SET uid = {NEW_UID_SQL};
    CREATE TRIGGER first_example AFTER INSERT ON examples
        BEGIN UPDATE entries SET uid = {NEW_UID_SQL} WHERE id = new.entry AND uid IS NULL; END;
    CREATE TABLE name_history (name TEXT NOT NULL, uid TEXT, last_revision INTEGER NOT NULL, successor TEXT);
    INSERT INTO name_history {FORMER_NAMES_SQL};
    DROP TABLE former_names
    """,
)


def encode_example(waveform: FloatArray) -> tuple[str, bytes]:
    """Return the SHA-256 digest and the FLAC encoding of a mono waveform's peak-normalized samples."""
    gain = EXAMPLE_PEAK_AMPLITUDE / (np.abs(waveform).max() + AMPLITUDE_EPSILON)
    samples = np.rint(waveform * gain).astype("<i2")
    flac = io.BytesIO()
    soundfile.write(flac, samples, SAMPLE_RATE_HZ, format="FLAC")
    return hashlib.sha256(samples.tobytes()).hexdigest(), flac.getvalue()


def decode_example(flac: bytes) -> FloatArray | None:
    """Return the waveform, or None if `flac` is corrupt."""
    try:
        waveform, _ = soundfile.read(io.BytesIO(flac), dtype="float32")
    except soundfile.LibsndfileError:
        return None
    return np.asarray(waveform)
