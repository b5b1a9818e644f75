"""The config schema, with its defaults and limits. docs/config.md describes each key."""

import math
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from station.core.constants import LIBRARY_DIRECTORY_NAME
from station.core.events import Temperature
from station.core.timestamps import parse_time_zone

MIN_MICROPHONES = 4
MAX_MICROPHONES = 16
MAX_SURVEY_ERROR_M = 10
MAX_CHANNEL_NUMBER = 64
MAX_APERTURE_M = 300.0
MIN_SPACING_M = 0.05
MAX_DURATION_S = 60.0
AIR_RANGE_C = (-50, 60)
MAX_ORIGIN_DISTANCE_M = 10_000.0
MAX_EXTENT_DEGREES = 0.02  # an array of MAX_APERTURE_M spans less, up to latitude 82
MAX_DEGREES_NORM = 202  # of a latitude and longitude, as a vector
MIN_WIDTH_FRACTION = 0.03  # of the length; a narrower array counts as collinear
MAX_HEIGHT_ABOVE_SOURCES_M = 5.0  # of the lowest microphone
MAX_DEPTH_BELOW_SOURCES_M = 40.0  # of the highest microphone, as under a rainforest canopy

Metres = Annotated[float, Meta(ge=-1e7, le=1e7)]
Celsius = Annotated[float, Meta(ge=AIR_RANGE_C[0], le=AIR_RANGE_C[1])]
Hertz = Annotated[float, Meta(ge=20, le=22_050)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_DURATION_S)]
Hours = Annotated[float, Meta(ge=-24, le=24)]
Text = Annotated[str, Meta(min_length=1, max_length=1000)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A mapping in a YAML file."""


class StationConfig(Section, frozen=True):
    """The identity of the station and of its site."""

    id: Annotated[str, Meta(min_length=1, max_length=64)] = "station"
    site: Text | None = None

    def __post_init__(self) -> None:
        if not self.id.isprintable() or set(self.id) & set("/+#"):
            raise ValueError("id goes into MQTT topics, so write it without / + or #")


class Origin(Section, frozen=True):
    """The WGS84 position and orientation of the array's coordinate frame."""

    latitude: Annotated[float, Meta(ge=-89, le=89)]
    longitude: Annotated[float, Meta(ge=-180, le=180)]
    bearing_deg: Annotated[float, Meta(ge=-360, le=360)]  # of the +y axis, from true north


class ArrayConfig(Section, frozen=True):
    """The microphones' positions, and the standard deviations of what localization assumes."""

    microphones: tuple[tuple[Metres, Metres, Metres], ...] = ()
    temperature_c: Celsius = 20.0
    heights_m: tuple[Metres, Metres] = (0.0, 8.0)
    survey_error_m: Annotated[float, Meta(ge=0, le=MAX_SURVEY_ERROR_M)] = 0.05
    temperature_error_c: Annotated[float, Meta(ge=0, le=30)] = 10.0
    sync_error_s: Annotated[float, Meta(ge=0, le=0.03)] = 0.0
    wind_m_s: Annotated[float, Meta(ge=0, le=20)] = 0.2
    origin: Origin | None = None

    def __post_init__(self) -> None:
        min_height_m, max_height_m = self.heights_m
        if not 0 <= max_height_m - min_height_m <= MAX_APERTURE_M:
            raise ValueError(f"heights_m must be [lowest, highest], within {MAX_APERTURE_M:g} m")
        if self.microphones:
            _check_layout(self.microphones)

    @property
    def temperature(self) -> Temperature:
        """The configured air temperature."""
        return Temperature(celsius=self.temperature_c, error_c=self.temperature_error_c)

    def check_reference_frame(self) -> None:
        """Raise ValueError if the microphones contradict `origin` or `heights_m`.

        Only localization needs this, so stored deployments and configs always load.
        """
        distance_m = min(math.hypot(x, y) for x, y, _ in self.microphones)
        if self.origin and distance_m > MAX_ORIGIN_DISTANCE_M:
            raise ValueError(
                f"array.microphones are {distance_m / 1000:.0f} km from array.origin, as in UTM; "
                "subtract the origin's easting and northing"
            )
        lowest_m = min(z for *_, z in self.microphones)
        highest_m = max(z for *_, z in self.microphones)
        min_height_m, max_height_m = self.heights_m
        is_too_high = lowest_m > max_height_m + MAX_HEIGHT_ABOVE_SOURCES_M
        is_too_low = highest_m < min_height_m - MAX_DEPTH_BELOW_SOURCES_M
        if is_too_high or is_too_low:
            raise ValueError(
                f"array.microphones are {lowest_m:g} to {highest_m:g} m up, but array.heights_m is "
                f"[{min_height_m:g}, {max_height_m:g}]; measure both from one zero, or widen heights_m"
            )


class DetectConfig(Section, frozen=True):
    """The frequency band and durations of the songs to detect."""

    band_hz: tuple[Hertz, Hertz] = (1000.0, 10_000.0)
    duration_s: tuple[Seconds, Seconds] = (0.1, 10.0)
    sensitivity: Annotated[float, Meta(gt=0, lt=1)] = 0.5  # a song needs a confidence of 1 minus this

    def __post_init__(self) -> None:
        for key in ("band_hz", "duration_s"):
            if getattr(self, key)[0] >= getattr(self, key)[1]:
                raise ValueError(f"{key} must be [minimum, maximum]")


class AudioConfig(Section, frozen=True):
    """The capture device, and the mapping of its channels or files to the microphones."""

    device: Text = "H6"
    channels: tuple[Annotated[int, Meta(ge=1, le=MAX_CHANNEL_NUMBER)], ...] | None = None
    tracks: Annotated[tuple[Text, ...], Meta(max_length=64)] | None = None  # words in the files' names
    time_zone: Text | None = None  # of the clock that dated a recorder's files

    def __post_init__(self) -> None:
        if self.channels and len(set(self.channels)) < len(self.channels):
            raise ValueError("channels names one twice; give each microphone its own")
        if self.tracks and len({name.lower() for name in self.tracks}) < len(self.tracks):
            raise ValueError("tracks lists a name twice; give each track its own")
        if self.time_zone:
            parse_time_zone(self.time_zone)


class ThermometerConfig(Section, frozen=True):
    """A live source of the air temperature."""

    file: Path | None = None
    topic: Text | None = None
    error_c: Annotated[float, Meta(ge=0, le=30)] = 1.5
    max_age_s: Annotated[float, Meta(gt=0, le=86_400)] = 1800.0

    def __post_init__(self) -> None:
        if (self.file is None) == (self.topic is None):
            raise ValueError("give either file or topic")
        if self.topic and set(self.topic) & set("+#"):
            raise ValueError("topic must name one thermometer, so write it without + or #")


class MqttConfig(Section, frozen=True):
    """The broker and its credentials."""

    host: Text
    port: Annotated[int, Meta(ge=1, le=65_535)] | None = None  # 8883 with TLS, else 1883
    username: Text | None = None
    password_file: Path | None = None
    home_assistant: bool = True
    tls: bool = False
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if set(self.host) & set("/ @") or self.host.count(":") == 1:
            raise ValueError("host must be a bare name or address; the port has its own key")
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file needs a certificate_file")

    @property
    def address(self) -> tuple[str, int]:
        """The host and port."""
        return self.host, self.port or (8883 if self.is_encrypted else 1883)

    @property
    def is_encrypted(self) -> bool:
        """Whether the connection uses TLS."""
        return bool(self.tls or self.ca_file or self.certificate_file or self.port == 8883)


class ModelsConfig(Section, frozen=True):
    """Model files that replace or add to the shipped ones."""

    detector: Path | None = None
    localizer: Path | None = None
    encoder: Path | None = None
    classifier: Path | None = None
    birdnet: Path | None = None
    species_encoder: Path | None = None
    species_list: Path | None = None  # the species that BirdNET may name

    def __post_init__(self) -> None:
        if self.species_list and not self.birdnet:
            raise ValueError("species_list selects among BirdNET's labels; add birdnet")


class StorageConfig(Section, frozen=True):
    """What the daemon stores, and where."""

    directory: Path = Path("/var/lib/chingolo")
    learn: bool = True
    clips_mb: Annotated[float, Meta(ge=0, le=1e7)] = 2000.0
    minutes_per_day: Annotated[float, Meta(ge=0, le=1440)] = 4.0

    @property
    def library(self) -> Path:
        """The directory of the daemon's library."""
        return self.directory / LIBRARY_DIRECTORY_NAME


class ClockConfig(Section, frozen=True):
    """The real-time clock."""

    rtc: Path | None = None


class ScheduleConfig(Section, frozen=True):
    """Listening windows, in hours relative to sunrise and sunset."""

    sunrise_h: tuple[Hours, Hours] | None = None
    sunset_h: tuple[Hours, Hours] | None = None

    def __post_init__(self) -> None:
        if any(window and window[0] >= window[1] for window in (self.sunrise_h, self.sunset_h)):
            raise ValueError("write each window as [from, until], in hours after the event, like [-1, 4]")


class Config(Section, frozen=True):
    """All settings. `station.load_config` reads them from YAML."""

    version: Annotated[int, Meta(ge=1, le=1)] = 1
    station: StationConfig = field(default_factory=StationConfig)
    array: ArrayConfig = field(default_factory=ArrayConfig)
    detect: DetectConfig = field(default_factory=DetectConfig)
    audio: AudioConfig = field(default_factory=AudioConfig)
    thermometer: ThermometerConfig | None = None
    mqtt: MqttConfig | None = None
    models: ModelsConfig = field(default_factory=ModelsConfig)
    storage: StorageConfig = field(default_factory=StorageConfig)
    clock: ClockConfig = field(default_factory=ClockConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)

    def __post_init__(self) -> None:
        if self.thermometer and self.thermometer.topic and not self.mqtt:
            raise ValueError("thermometer.topic needs a broker; add mqtt.host")
        if (self.schedule.sunrise_h or self.schedule.sunset_h) and not self.array.origin:
            raise ValueError("schedule needs a latitude and longitude; add array.origin")

    @property
    def capture_channels(self) -> tuple[int, ...]:
        """The device channels to request. Without an array, the default is the first input."""
        return self.audio.channels or (() if self.array.microphones else (1,))

    @property
    def capture_channel_count(self) -> int:
        """The number of channels of live audio."""
        return len(self.array.microphones or self.capture_channels)


def _check_layout(microphones: tuple[tuple[float, float, float], ...]) -> None:
    if not MIN_MICROPHONES <= len(microphones) <= MAX_MICROPHONES:
        raise ValueError(f"microphones lists {len(microphones)}; give {MIN_MICROPHONES} to {MAX_MICROPHONES}")
    pairs = [(first, second) for index, first in enumerate(microphones) for second in microphones[:index]]
    (x1, y1, _), (x2, y2, _) = max(pairs, key=lambda pair: math.dist(pair[0][:2], pair[1][:2]))
    length_m = math.hypot(x2 - x1, y2 - y1)
    is_geographic = all(0.1 < math.hypot(x, y) < MAX_DEGREES_NORM for x, y, _ in microphones)
    if length_m < MAX_EXTENT_DEGREES and is_geographic:
        raise ValueError(
            "microphones look like degrees of latitude and longitude; give metres from array.origin"
        )
    closest_pair = min(pairs, key=lambda pair: math.dist(*pair))
    if math.dist(*closest_pair) < MIN_SPACING_M:
        raise ValueError(f"two microphones are at {list(closest_pair[0])}; give each its own position")
    if max(math.dist(*pair) for pair in pairs) > MAX_APERTURE_M:
        raise ValueError(f"microphones are over {MAX_APERTURE_M:g} m apart; give positions in metres")
    cross_products = [abs((x - x1) * (y2 - y1) - (y - y1) * (x2 - x1)) for x, y, _ in microphones]
    if max(cross_products) <= MIN_WIDTH_FRACTION * ((x2 - x1) ** 2 + (y2 - y1) ** 2):
        raise ValueError("microphones are in a line, which leaves a mirror ambiguity; spread them")
