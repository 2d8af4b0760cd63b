/* A Piper or Kokoro voice, which turns phonemes into sound. One thread at a time may use one. */
#ifndef CLINFER_VOICE_H
#define CLINFER_VOICE_H

#include <clinfer/device.h>
#include <clinfer/report.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_voice clinfer_voice;

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_voice_options {
    size_t size;                           /* sizeof(clinfer_voice_options) */
    const char *config;                    /* NULL: VOICE.onnx.json, or Kokoro's tokenizer.json */
    const clinfer_device_options *devices; /* NULL: the defaults */
    uint64_t seed;          /* of the noise: the same seed gives the same series of sentences */
    const char *voice_file; /* Kokoro's; NULL: voices/af_heart.bin, beside or above the model */
} clinfer_voice_options;

/* The library allocates it, and may add members at its end. */
typedef struct clinfer_voice_info {
    const char *name;     /* the file's name without ".onnx" or ".bin" */
    const char *language; /* "en_US"; empty if unknown */
    /* The espeak-ng voice whose IPA it was trained on. NULL: it reads letters, in lower case. */
    const char *espeak_voice;
    uint32_t sample_rate;
    size_t speaker_count;             /* at least 1 */
    const char *const *speaker_names; /* one for each speaker; empty where it has none */
    float length_scale, noise_scale, noise_w_scale; /* its defaults */
    size_t max_phoneme_bytes;                       /* that are sure to fit in one sentence */
    size_t default_speaker;
} clinfer_voice_info;

/* `path` is the .onnx file, or a folder that holds one voice. Or it is Kokoro's voices/NAME.bin,
 * whose model is then onnx/model.onnx. */
CLINFER_API clinfer_status clinfer_voice_load(const char *path,
                                              const clinfer_voice_options *options,
                                              clinfer_voice **voice, clinfer_error *error);
CLINFER_API void clinfer_voice_free(clinfer_voice *voice);

/* Lives as long as the voice. Any thread may call these two at any time. */
CLINFER_API const clinfer_voice_info *clinfer_voice_get_info(const clinfer_voice *voice);
/* `name` is a speaker's name, or else its number. */
CLINFER_API clinfer_status clinfer_voice_find_speaker(const clinfer_voice *voice, const char *name,
                                                      size_t *speaker, clinfer_error *error);

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_voice_style {
    size_t size;         /* sizeof(clinfer_voice_style) */
    size_t speaker;      /* a number; only a NULL style means the voice's default_speaker */
    float length_scale;  /* above 1 is slower; 0 for the voice's own */
    float noise_scale;   /* how much the sound varies, if `set_noise_scale` */
    float noise_w_scale; /* how much the phonemes' lengths vary, if `set_noise_w_scale` */
    bool set_noise_scale, set_noise_w_scale;
} clinfer_voice_style;

enum {
    CLINFER_VOICE_MAX_IDS = 2048, /* in one call; a phoneme takes two. Kokoro takes 512, one each */
};

/* Speaks one sentence. `phonemes` is `size` bytes of UTF-8; those that the voice lacks are skipped
 * with a warning. The samples are mono, from -1 to 1, and last until the next call with the voice.
 */
CLINFER_API clinfer_status clinfer_voice_speak(clinfer_voice *voice, const char *phonemes,
                                               size_t size, const clinfer_voice_style *style,
                                               const float **samples, size_t *sample_count,
                                               clinfer_error *error);
/* The same from the voice's own ids, with the marks for the start, the gaps and the end. */
CLINFER_API clinfer_status clinfer_voice_speak_ids(clinfer_voice *voice, const int32_t *ids,
                                                   size_t count, const clinfer_voice_style *style,
                                                   const float **samples, size_t *sample_count,
                                                   clinfer_error *error);

CLINFER_API const clinfer_report *clinfer_voice_report(clinfer_voice *voice);

#ifdef __cplusplus
}
#endif

#endif
