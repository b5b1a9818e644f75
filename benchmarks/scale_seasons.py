"""The parts of scale.py that read stores of many songs."""

from measure import measure_command
from scale_inputs import DAY_S, generate_season_events, write_corrections, write_season

from station.core.database import quarantine_database
from station.results.export import SUMMARY_TABLES
from station.storage.paths import STORE_FILENAME
from support.events import make_event, write_events, write_store
from support.scenes import write_config
from support.storage import make_untrusted_clock


def measure_season(run):
    """Measure what users run on a whole season."""
    song_count = run.scale(50_000)
    size = f"{song_count} songs"
    store = write_season(run.directory / "store", song_count)
    first_bird, second_bird, *_ = run.measure("census", size, "station", "census", store).records
    write_store(store, [make_event(200 * DAY_S, (0, 0))])
    run.measure("census, after new songs", size, "station", "census", store)
    run.measure("sites", size, "station", "sites", store)
    song_id = first_bird["songs"][0]
    run.measure("correct, a song", size, "station", "correct", store, song_id, "--name", "visitor")
    birds = [first_bird["individual"], second_bird["individual"]]
    run.measure("correct, two birds", size, "station", "correct", store, *birds, "--name", "pair")
    run.measure("corrections undo", size, "station", "corrections", "undo", store)
    run.measure_function("correct_songs", size, store, song_id)
    run.measure_function("undo_correction", size, store)
    run.measure("report", size, "station-tools", "report", store, "--out", run.directory / "a.html")
    csv_path = run.directory / "a.csv"
    run.measure("export, CSV", size, "station", "export", store, "--out", csv_path)
    run.measure_function("peer: pandas to_csv", size, csv_path)
    for table in (*SUMMARY_TABLES, "territories", "microphones"):
        path = csv_path if table in SUMMARY_TABLES else csv_path.with_suffix(".geojson")
        run.measure(
            f"export --table {table}", size, "station", "export", store, "--table", table, "--out", path
        )
    config_path = write_config(run.directory, storage={"directory": str(store)})
    run.measure("backup", size, "station", "backup", run.directory, "--config", config_path)
    run.measure_function("peer: SQLite backup", size, store)


def measure_formats(run):
    """Measure the other exports, a file of events, validation and the functions that read songs."""
    song_count = run.scale(5000)
    size = f"{song_count} songs"
    clip_count = run.scale(50)
    store = write_season(run.directory / "store", song_count, clip_count=clip_count)
    events_path = write_events(run.directory / "a.jsonl", generate_season_events(song_count))
    run.measure("census, JSON Lines", size, "station", "census", events_path)
    measure_command("station", "census", store)
    for name, filename, table in (
        ("Raven", "a.txt", "songs"),
        ("GeoJSON", "a.geojson", "songs"),
        ("ellipses", "a.geojson", "ellipses"),
    ):
        options = ["--table", table, "--out", run.directory / filename]
        run.measure(f"export, {name}", size, "station", "export", store, *options)
    options = ["--bird", "bird-1", "--out", run.directory / "a.csv"]
    run.measure("export --bird", size, "station", "export", store, *options)
    for name in ("read_events", "count_individuals", "flatten_events"):
        run.measure_function(name, size, store)

    size = f"{clip_count} clips"
    run.measure("export --clips", size, "station", "export", store, "--clips", run.directory / "clips")
    song_ids = [path.stem for path in (run.directory / "clips").iterdir()]
    run.measure_function("read_song_audio", size, store, *song_ids)
    options = ["--store", store, "--name", "a", *song_ids[: run.scale(10)]]
    run.measure("enroll --store", f"{run.scale(10)} songs", "station", "enroll", *options)
    command_line = ["station-tools", "validate", store, run.directory / "sample"]
    run.measure("validate, drawing", size, *command_line, "--songs", clip_count)
    table_path = run.directory / "sample/songs.csv"
    table_path.write_text(table_path.read_text("utf-8").replace(",,\n", ",yes,a\n"), "utf-8")
    run.measure("validate, scoring", size, *command_line)


def measure_maintenance(run):
    """Measure the commands that rewrite every song."""
    song_count = run.scale(10_000)
    size = f"{song_count} songs"
    store = write_season(run.directory / "store", song_count, clock=make_untrusted_clock(100))
    config_options = ["--config", write_config(run.directory, storage={"directory": str(store)})]
    song_id = next(generate_season_events(song_count))["id"]
    run.measure("clock", size, "station", "clock", "2027-01-05 06:00Z", "--song", song_id, *config_options)
    quarantine_database(store / STORE_FILENAME)
    run.measure("salvage", size, "station", "salvage", *config_options)


def measure_corrections(run):
    """Measure a store of 50,000 songs, of which single ones were corrected throughout the season."""
    correction_count = run.scale(100)
    size = f"{correction_count} corrections"
    store = write_season(run.directory / "store", 50_000)
    song_ids = write_corrections(store, correction_count)
    run.measure("census, corrected", size, "station", "census", store)
    run.measure("correct, corrected", size, "station", "correct", store, song_ids[0], "--name", "visitor")
    run.measure("corrections list", size, "station", "corrections", "list", store)
    prefixes = [song_id[:10] for song_id in song_ids]
    run.measure(
        "correct, id prefixes", f"{len(prefixes)} songs", "station", "correct", store, *prefixes, "--not-bird"
    )


def measure_birds(run):
    """Measure one site with more birds and themes, at the same density and with 500 songs each."""
    bird_count = run.scale(10)
    size = f"{bird_count} birds"
    store = write_season(run.directory / "store", 500 * bird_count, bird_count=bird_count)
    run.measure("census, more birds", size, "station", "census", store)
    run.measure(
        "report, more birds", size, "station-tools", "report", store, "--out", run.directory / "a.html"
    )


def measure_stations(run):
    """Measure a store of many stations, with 5 birds and 1000 songs each."""
    station_count = run.scale(10)
    size = f"{station_count} stations"
    store = run.directory / "store"
    for index in range(station_count):
        write_season(store, 1000, clip_count=0, bird_count=5, seed=index, station=f"s{index}")
    run.measure("census, more stations", size, "station", "census", store)
    run.measure("sites, more stations", size, "station", "sites", store)
    for table in ("birds", "hours"):
        options = ["--table", table, "--out", run.directory / "a.csv"]
        run.measure(f"export --table {table}, more stations", size, "station", "export", store, *options)
