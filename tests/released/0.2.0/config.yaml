array:
  microphones:
  - - 7
    - 7
    - 0.3
  - - -7
    - 7
    - 0.3
  - - -7
    - -7
    - 0.3
  - - 7
    - -7
    - 0.3
  origin:
    bearing_deg: 0
    latitude: -34.84
    longitude: -58.14
  survey_error_m: 0.01
  temperature_error_c: 1
detect:
  sensitivity: 0.6
station:
  id: pereyra-1
  site: meadow
storage:
  directory: store
  minutes_per_day: 0
