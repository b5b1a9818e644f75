# A theme for `station-tools synthesize`. Edit it freely.
# variation    standard deviations between renditions, as shares
# gesture, hz  linear or exponential: [start, end]
#              sinusoidal: [low, high], running through phase_deg
#              free: evenly spaced points
# loudness_db  evenly spaced points
# repeats      makes a trill, with one syllable every period_s
version: 1
variation: {pitch: 0.015, duration: 0.03, timing: 0.02, repeats: 0.1}
syllables:
- start_s: 0.0015
  duration_s: 0.2003
  gesture: sinusoidal
  hz: [2903, 3400]
  phase_deg: [290, 579]
  loudness_db: [-9, 0, 0, 0, 0, -1, -1, 0, 0, -1, -5]
- start_s: 0.2917
  duration_s: 0.2554
  gesture: exponential
  hz: [6671, 4618]
  loudness_db: [-9, -1, -1, -1, -1, -1, 0, 0, -1, -1, 0, -8]
- start_s: 0.5849
  duration_s: 0.2961
  gesture: exponential
  hz: [5252, 3117]
  loudness_db: [-5, -1, -1, -1, -1, 0, -1, -1, 0, -1, 0, -12]
- start_s: 0.9564
  duration_s: 0.1654
  gesture: sinusoidal
  hz: [4164, 5931]
  phase_deg: [223, 410]
  loudness_db: [-6, 0, -1, 0, -1, -1, -1, -1, -6]
- start_s: 1.2408
  duration_s: 0.0697
  gesture: exponential
  hz: [6810, 3732]
  loudness_db: [-7, -1, -1, -6]
  repeats: 6
  period_s: 0.10739
