#pragma once

#include "model/speakers/voices.h"

#include <clinfer/speakers.h>

/* Gives each phrase a speaker below CLINFER_MAX_SPEAKERS. False when out of memory. */
bool cluster_voices(struct voices *voices, const clinfer_diarization_options *options);
