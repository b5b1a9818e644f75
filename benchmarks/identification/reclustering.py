"""Time and memory of reclustering the Ovenbirds, once each and then repeated.

Purity is the fraction of clustered songs that are of their cluster's commonest bird.
Times exclude the encoder.
"""

import resource
import time

from benchmarks.common.options import Options
from benchmarks.common.scoring import compute_purity
from benchmarks.common.songs import BAND_HZ, OVENBIRDS
from benchmarks.measure import print_result
from station.audio.files import read_song
from station.identification.encoder import SiameseEncoder
from station.identification.features import SongFeatures
from station.identification.reclustering import cluster_songs
from station.identification.template import Template

REPEATED_SONG_COUNT = 2000


def run_benchmark(options: Options) -> None:
    """Cluster each number of songs."""
    paths = OVENBIRDS.list_paths(options)[: options.select_size(None, 30)]
    encoder = SiameseEncoder()
    templates = [
        Template.from_features(SongFeatures.from_audio(read_song(path), BAND_HZ), encoder).to_bytes()
        for path in paths
    ]
    for song_count in (len(paths), options.select_size(REPEATED_SONG_COUNT, 60)):
        start_cpu_s = time.process_time()
        clusters = cluster_songs(
            map(str, range(song_count)),
            lambda song_id: Template.from_bytes(templates[int(song_id) % len(paths)]),
        )
        birds = [[paths[int(song_id) % len(paths)].parent for song_id in ids] for ids in clusters]
        clustered_count = sum(map(len, clusters))
        print_result(
            f"{song_count} songs",
            themes=len(clusters),
            clustered=clustered_count / song_count,
            purity=compute_purity(birds),
            song_ms=1000 * (time.process_time() - start_cpu_s) / song_count,
            peak_mb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
        )
