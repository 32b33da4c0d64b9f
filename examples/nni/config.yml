# An experiment as NNI takes it. Run it with `remotetrial run`; NNI need not be installed.
experimentName: curve
searchSpaceFile: search_space.json
trialCommand: python3 train.py
trialCodeDirectory: .
trialConcurrency: 2
maxTrialNumber: 12
tuner:
  name: TPE
  classArgs:
    optimize_mode: minimize
trainingService:
  platform: local
