"""The parameters of every algorithm stage, as the deployment snapshot records them."""

from station.audio.channel_health import CHANNEL_HEALTH_PARAMETERS
from station.census.assignment import ASSIGNMENT_PARAMETERS
from station.census.bird_count import BIRD_COUNT_PARAMETERS
from station.census.bout_linking import BOUT_LINK_PARAMETERS
from station.census.bout_sample import BOUT_SAMPLE_PARAMETERS
from station.census.classification import CLASSIFICATION_PARAMETERS
from station.census.exclusion import EXCLUSION_PARAMETERS
from station.census.model import MODEL_PARAMETERS
from station.census.territory import TERRITORY_PARAMETERS
from station.census.tracker import TRACKER_PARAMETERS
from station.census.unlocated import UNLOCATED_PARAMETERS
from station.detection.activity import ACTIVITY_PARAMETERS
from station.detection.band_energy import BAND_ENERGY_PARAMETERS
from station.detection.boundaries import BOUNDARY_PARAMETERS
from station.detection.confidence import CONFIDENCE_PARAMETERS
from station.detection.segmentation import SEGMENTATION_PARAMETERS
from station.detection.speech_screen import SPEECH_SCREEN_PARAMETERS
from station.detection.vad import VAD_PARAMETERS
from station.dsp.noise_floor import NOISE_FLOOR_PARAMETERS
from station.identification.birdnet_labeller import BIRDNET_LABELLER_PARAMETERS
from station.identification.coarse_search import COARSE_SEARCH_PARAMETERS
from station.identification.detail_score import DETAIL_PARAMETERS
from station.identification.encoder import ENCODER_PARAMETERS
from station.identification.features import FEATURE_PARAMETERS
from station.identification.hog import HOG_PARAMETERS
from station.identification.learning import LEARNING_PARAMETERS
from station.identification.reclustering import RECLUSTERING_PARAMETERS
from station.identification.similarity import SIMILARITY_PARAMETERS
from station.identification.species_confidence import SPECIES_CONFIDENCE_PARAMETERS
from station.identification.species_descriptor import SPECIES_DESCRIPTOR_PARAMETERS
from station.identification.species_matcher import SPECIES_MATCHER_PARAMETERS
from station.identification.template import TEMPLATE_PARAMETERS
from station.identification.theme_matcher import THEME_MATCHER_PARAMETERS
from station.localization.beamforming import BEAMFORMING_PARAMETERS
from station.localization.calibration import CALIBRATION_PARAMETERS
from station.localization.claps import CLAP_PARAMETERS
from station.localization.diffuse_masks import DIFFUSE_MASK_PARAMETERS
from station.localization.fault_hypotheses import FAULT_HYPOTHESIS_PARAMETERS
from station.localization.gcc import GCC_PARAMETERS
from station.localization.geometry_monitor import GEOMETRY_MONITOR_PARAMETERS
from station.localization.initializer import INITIALIZER_PARAMETERS
from station.localization.localizer import LOCALIZER_PARAMETERS
from station.localization.masks import MASK_PARAMETERS
from station.localization.multilateration import MULTILATERATION_PARAMETERS
from station.localization.precedence import PRECEDENCE_PARAMETERS
from station.localization.sources import SEPARATION_PARAMETERS
from station.localization.srp import SRP_PARAMETERS
from station.localization.tdoa import TDOA_PARAMETERS
from station.localization.uncertainty import UNCERTAINTY_PARAMETERS
from station.pipeline.extractor import SONG_EXTRACTOR_PARAMETERS
from station.pipeline.song_parts import SONG_PART_PARAMETERS
from station.pipeline.songs import SONG_PARAMETERS

STAGE_PARAMETERS: dict[str, object] = {
    "channel_health": CHANNEL_HEALTH_PARAMETERS,
    "noise_floor": NOISE_FLOOR_PARAMETERS,
    "activity": ACTIVITY_PARAMETERS,
    "band_energy": BAND_ENERGY_PARAMETERS,
    "segmentation": SEGMENTATION_PARAMETERS,
    "boundary": BOUNDARY_PARAMETERS,
    "confidence": CONFIDENCE_PARAMETERS,
    "song": SONG_PARAMETERS,
    "song_part": SONG_PART_PARAMETERS,
    "diffuse_mask": DIFFUSE_MASK_PARAMETERS,
    "speech_screen": SPEECH_SCREEN_PARAMETERS,
    "vad": VAD_PARAMETERS,
    "song_extractor": SONG_EXTRACTOR_PARAMETERS,
    "beamforming": BEAMFORMING_PARAMETERS,
    "calibration": CALIBRATION_PARAMETERS,
    "clap": CLAP_PARAMETERS,
    "fault_hypothesis": FAULT_HYPOTHESIS_PARAMETERS,
    "gcc": GCC_PARAMETERS,
    "geometry_monitor": GEOMETRY_MONITOR_PARAMETERS,
    "initializer": INITIALIZER_PARAMETERS,
    "localizer": LOCALIZER_PARAMETERS,
    "mask": MASK_PARAMETERS,
    "multilateration": MULTILATERATION_PARAMETERS,
    "precedence": PRECEDENCE_PARAMETERS,
    "separation": SEPARATION_PARAMETERS,
    "srp": SRP_PARAMETERS,
    "tdoa": TDOA_PARAMETERS,
    "uncertainty": UNCERTAINTY_PARAMETERS,
    "detail": DETAIL_PARAMETERS,
    "encoder": ENCODER_PARAMETERS,
    "feature": FEATURE_PARAMETERS,
    "hog": HOG_PARAMETERS,
    "learning": LEARNING_PARAMETERS,
    "reclustering": RECLUSTERING_PARAMETERS,
    "coarse_search": COARSE_SEARCH_PARAMETERS,
    "similarity": SIMILARITY_PARAMETERS,
    "birdnet_labeller": BIRDNET_LABELLER_PARAMETERS,
    "species_confidence": SPECIES_CONFIDENCE_PARAMETERS,
    "species_descriptor": SPECIES_DESCRIPTOR_PARAMETERS,
    "species_matcher": SPECIES_MATCHER_PARAMETERS,
    "template": TEMPLATE_PARAMETERS,
    "theme_matcher": THEME_MATCHER_PARAMETERS,
    "bout_link": BOUT_LINK_PARAMETERS,
    "bout_sample": BOUT_SAMPLE_PARAMETERS,
    "model": MODEL_PARAMETERS,
    "assignment": ASSIGNMENT_PARAMETERS,
    "bird_count": BIRD_COUNT_PARAMETERS,
    "exclusion": EXCLUSION_PARAMETERS,
    "unlocated": UNLOCATED_PARAMETERS,
    "classification": CLASSIFICATION_PARAMETERS,
    "territory": TERRITORY_PARAMETERS,
    "tracker": TRACKER_PARAMETERS,
}
