"""The cache of the examples' embeddings, which is stored in the library."""

from collections.abc import Callable

from station.core.arrays import FloatArray
from station.identification.library import Library


class EmbeddingCache:
    """Serialized embeddings by example id. A missing or invalid one is computed from the example's audio.

    Args:
        cache_key: Identifies the model and the settings. Libraries store it, so its format is fixed.
        compute_embedding: Returns the serialized embedding of a waveform.
        is_valid: Returns False for a corrupt serialized embedding.
    """

    def __init__(
        self,
        library: Library,
        *,
        cache_key: str,
        compute_embedding: Callable[[FloatArray], bytes],
        is_valid: Callable[[bytes], bool],
    ) -> None:
        self._library = library
        self.cache_key = cache_key
        self._compute_embedding = compute_embedding
        self._is_valid = is_valid
        self._unsaved: dict[int, bytes] = {}

    def get_embedding(self, example_id: int) -> bytes:
        """Return an example's embedding. This never writes to the library."""
        embedding = self._unsaved.get(example_id) or self._library.read_embedding(example_id, self.cache_key)
        if embedding is None or not self._is_valid(embedding):
            embedding = self._compute_embedding(self._library.read_example(example_id))
            self._unsaved[example_id] = embedding
        return embedding

    def save_embeddings(self) -> None:
        """Write the embeddings that were computed since the last call to the library."""
        if self._unsaved:
            self._library.write_embeddings(self.cache_key, self._unsaved)
            self._unsaved = {}
