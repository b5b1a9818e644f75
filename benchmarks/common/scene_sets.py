"""The scenes of the measurements. No method was tuned on these seeds."""

from benchmarks.common.songs import CHINGOLOS
from benchmarks.rendering.scenes import SceneSpec

ARRAY_NAMES = ("square14", "uneven")  # which alternate with the seed


def _list_scenes(habitat: str, first_seed: int) -> list[SceneSpec]:
    return [
        SceneSpec(habitat=habitat, seed=first_seed + index, array=ARRAY_NAMES[index % 2])
        for index in range(4)
    ]


SCENE_SETS = {
    "open": _list_scenes("open", 7100),
    "woodland": _list_scenes("woodland", 7200),
    "faint": _list_scenes("faint", 7300),
    "chorus": _list_scenes("chorus", 7400),
    "Chingolos on a 7 m square": [
        SceneSpec(habitat="open", seed=seed, array="square7", songs_part=CHINGOLOS.part)
        for seed in range(7500, 7504)
    ],
    "imprecise surveys": [
        SceneSpec(habitat="open", seed=seed, array=ARRAY_NAMES[seed % 2], song_count=16, is_imprecise=True)
        for seed in range(7600, 7610)
    ],
}
RESIDENT_SCENES = [
    SceneSpec.from_residents(habitat, seed, ARRAY_NAMES[seed % 2])
    for seed, habitat in enumerate(("open", "woodland", "chorus") * 2, 7700)
]
