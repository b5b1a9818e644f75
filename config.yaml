# A Zoom H6 with four microphones on the corners of a 14 m square.
# Every key is described in docs/config.md. All are optional.
# Without array.microphones, one or two channels are analysed, and songs have no position.

station:
  id: station-1              # unique to each station; part of the MQTT topics
  # site: north-meadow       # names the array's position; the default follows array.microphones and array.origin

array:
  # Metres east, north and up, in the order of audio.channels.
  # `station-tools survey` computes these from measured distances.
  microphones:
    - [7, 7, 0.3]            # input 1, north-east
    - [-7, 7, 0.3]           # input 2, north-west
    - [-7, -7, 0.3]          # input 3, south-west
    - [7, -7, 0.3]           # input 4, south-east
  temperature_c: 20          # sets the speed of sound
  heights_m: [0, 8]          # range of the birds' heights; a planar array depends on it

  # Standard deviations. They propagate into each position's stated error, so do not understate them.
  survey_error_m: 0.05
  temperature_error_c: 10    # a fixed temperature has a large error on most mornings
  sync_error_s: 0            # between channels; above 0 for separate recorders

  # For latitude and longitude on each song: the position of [0, 0], and the true bearing of +y.
  # origin: {latitude: -34.8412, longitude: -58.1376, bearing_deg: 0}

detect:
  band_hz: [1000, 10000]     # lower it for owls, doves and grouse
  duration_s: [0.1, 10]
  sensitivity: 0.5           # a song needs a confidence of 1 minus this; higher gives more songs, and more false ones

# A detector from `station-tools train detector` replaces the shipped one.
# models:
#   detector: detector.tflite

audio:
  device: H6                 # part of the name; set the H6 to USB, Multi Track, 44.1 kHz
  channels: [3, 4, 5, 6]     # its inputs 1 to 4; channels 1 and 2 are the capsule's L and R

# A battery-backed real-time clock timestamps songs where there is no network.
# clock:
#   rtc: /sys/class/rtc/rtc0   # rtc1 for one added to a Pi 5

# Listen only around sunrise. This needs array.origin.
# schedule:
#   sunrise_h: [-1, 4]

# A measured temperature reduces the position errors. Give a file or an MQTT topic.
# thermometer:
#   file: /sys/bus/w1/devices/28-000000000000/temperature

# Without a broker, songs are only stored.
# mqtt:
#   host: broker.local
#   port: 1883

storage:
  directory: /var/lib/chingolo
  clips_mb: 2000             # size limit of the stored audio; song events are never deleted
