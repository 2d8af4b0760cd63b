/* Diarisation: who speaks when. One thread at a time may use a diarizer and what was made with it.
 */
#ifndef CLINFER_SPEAKERS_H
#define CLINFER_SPEAKERS_H

#include <clinfer/speech.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CLINFER_MAX_SPEAKERS 256
/* Names for clinfer_source_resolve, with CLINFER_SOURCE_NETWORK. Neither needs a token. */
#define CLINFER_DEFAULT_SEGMENTATION_MODEL "hf:onnx-community/pyannote-segmentation-3.0"
#define CLINFER_DEFAULT_SPEAKER_MODEL                                                              \
    "hf:csukuangfj/speaker-embedding-models/"                                                      \
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"

typedef struct clinfer_diarizer clinfer_diarizer;

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_diarizer_options {
    size_t size;                           /* sizeof(clinfer_diarizer_options) */
    const clinfer_device_options *devices; /* NULL: the defaults */
} clinfer_diarizer_options;

/* Each path is an .onnx file, or a folder with model.onnx, onnx/model.onnx or one such file:
 * pyannote's segmentation-3.0, and a speaker embedding model of 3D-Speaker or WeSpeaker. */
CLINFER_API clinfer_status clinfer_diarizer_load(const char *segmentation, const char *embedding,
                                                 const clinfer_diarizer_options *options,
                                                 clinfer_diarizer **diarizer, clinfer_error *error);
/* Free its diarizations first. */
CLINFER_API void clinfer_diarizer_free(clinfer_diarizer *diarizer);
/* Of both models together. */
CLINFER_API const clinfer_report *clinfer_diarizer_report(clinfer_diarizer *diarizer);

/* One recording. Several may take turns with one diarizer. */
typedef struct clinfer_diarization clinfer_diarization;

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_diarization_options {
    size_t size; /* sizeof(clinfer_diarization_options) */
    /* 0 for no bound. Too little speech can give fewer than the least. */
    size_t min_speakers, max_speakers;
    /* The cosine distance, up to 2, above which voices are different people; 0: the default. */
    double threshold;
} clinfer_diarization_options;

/* Seconds from the start of the audio. Speakers are numbered from 0 as they first speak. */
typedef struct clinfer_speaker_turn {
    double start, end;
    size_t speaker;
} clinfer_speaker_turn;

/* The library allocates it, and may add members at its end. */
typedef struct clinfer_speakers {
    const clinfer_speaker_turn
        *turns; /* by their starts; those of different speakers may overlap */
    size_t turn_count, speaker_count;
} clinfer_speakers;

CLINFER_API clinfer_status clinfer_diarization_create(clinfer_diarizer *diarizer,
                                                      const clinfer_diarization_options *options,
                                                      clinfer_diarization **diarization,
                                                      clinfer_error *error);
CLINFER_API void clinfer_diarization_free(clinfer_diarization *diarization);
/* The next samples, as a transcriber takes them, in pieces of any size. It holds under a minute of
 * them, and about 4 MB for each hour. After a failure it can only be freed. */
CLINFER_API clinfer_status clinfer_diarization_add(clinfer_diarization *diarization,
                                                   const float *samples, size_t count,
                                                   clinfer_error *error);
/* Ends the audio, and may be repeated. `*speakers` lives as long as the diarization. */
CLINFER_API clinfer_status clinfer_diarization_finish(clinfer_diarization *diarization,
                                                      const clinfer_speakers **speakers,
                                                      clinfer_error *error);
/* After that, writes the speaker of each word, which is 0 if nobody was heard. Give words in order
 * and many at once: their times are rough, so a change is preferred at punctuation or a pause. */
CLINFER_API clinfer_status clinfer_diarization_label(const clinfer_diarization *diarization,
                                                     const clinfer_word *words, size_t count,
                                                     size_t *speakers, clinfer_error *error);

#ifdef __cplusplus
}
#endif

#endif
