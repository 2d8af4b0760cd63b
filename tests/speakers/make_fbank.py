"""Prints fbank.inc: what kaldi-native-fbank makes of the sound in speakers-test.c."""

import math

import kaldi_native_fbank as kaldi

FRAMES, STEP = 6, 7
SOUND = [0.1 + 0.3 * math.sin(i * i / 900) + (i * 7919 % 101) / 5000 for i in range(1200)]

print("/* Written by make_fbank.py. */")
for window, scale in ("povey", 1), ("hamming", 32768):
    options = kaldi.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.window_type = window
    options.mel_opts.num_bins = 80
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(16000, [scale * sample for sample in SOUND])
    values = [value for frame in range(FRAMES) for value in bank.get_frame(frame)]
    print("{" + ", ".join(f"{value:.4f}F" for value in values[::STEP]) + "},")
