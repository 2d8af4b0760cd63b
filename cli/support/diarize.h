/* Speaker labels: their options, their models, and putting them into a transcript. */
#pragma once

#include "cli/support/options.h"
#include "cli/support/transcript.h"

#include <clinfer/speakers.h>

/* Zeroed means off. */
struct diarize_settings {
    const char *segmentation, *embedding;
    size_t min_speakers, max_speakers;
    float threshold;
    bool is_on;
};

extern const struct option_row diarize_rows[];

/* Any of the options implies --diarize. */
int diarize_settle(struct diarize_settings *settings, const struct usage *usage);
clinfer_diarization_options diarize_options(const struct diarize_settings *settings);

/* On this machine. */
struct diarize_files {
    char *segmentation, *embedding;
};

/* Downloads what is missing. diarize_files_free follows in any case. */
int diarize_fetch(const struct diarize_settings *settings, struct diarize_files *files);
void diarize_files_free(struct diarize_files *files);
clinfer_status diarize_load(const struct diarize_files *files,
                            const clinfer_device_options *devices, clinfer_diarizer **diarizer,
                            clinfer_error *error);

/* Finishes the diarization. Segments are cut where the speaker changes. */
clinfer_status diarize_transcript(clinfer_diarization *diarization, struct transcript *transcript,
                                  clinfer_error *error);
