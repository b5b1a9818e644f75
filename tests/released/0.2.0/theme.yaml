# A theme for `station-tools synthesize`. This file can be edited.
# variation    relative standard deviations between renditions (0.02 is 2%)
# gesture, hz  linear or exponential: [start, end] frequency
#              sinusoidal: [minimum, maximum] frequency; phase_deg is the [start, end] phase
#              free: frequencies at equal time intervals, interpolated linearly
# loudness_db  relative levels at equal time intervals, interpolated linearly
# repeats      number of syllables in a trill; period_s is the interval between their onsets
# buzz         fast modulation around the gesture, at rate_hz
#              depth_hz: peak frequency deviations at equal time intervals, interpolated linearly
#              amplitude_depth: amplitude modulation index, from 0 to 1
#              noise: fraction of the frequency modulation's power that is random, from 0 to 1
version: 1
variation: {pitch: 0.015, duration: 0.03, timing: 0.02, repeats: 0.1, buzz_rate: 0.03, buzz_depth: 0.1}
syllables:
- start_s: 0.0
  duration_s: 0.19935307702805147
  gesture: sinusoidal
  hz: [2881.9470478723892, 3413.3495553765943]
  phase_deg: [292.77728611209807, 577.073290022088]
  buzz:
    rate_hz: 250
    depth_hz: [550, 300]
    amplitude_depth: 0.2
    noise: 0.2
- start_s: 0.28788393908942583
  duration_s: 0.259597498122393
  gesture: exponential
  hz: [6720.266600406449, 4670.144847575537]
- start_s: 0.590168283236256
  duration_s: 0.3005241982145877
  gesture: exponential
  hz: [5291.351193669903, 3151.311241205118]
- start_s: 0.9645074591466564
  duration_s: 0.16734232082990408
  gesture: sinusoidal
  hz: [4141.248829387261, 5870.908901378336]
  phase_deg: [221.5386401332514, 410.6005999003904]
- start_s: 1.2516265748396973
  duration_s: 0.07075257821227297
  gesture: exponential
  hz: [6965.4213736171805, 3650.459276267816]
  repeats: 7
  period_s: 0.1088501203265738
