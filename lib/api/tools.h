/* What the program needs beyond the public API. Not installed: it may change at any time. */
#pragma once

#include <clinfer/decoder.h>
#include <clinfer/device.h>
#include <clinfer/speech.h>

#include <setjmp.h>

#define CLINFER_TOOLS_MAX_DRIVERS 8

/* Brackets every later call into a driver. Both say whether the driver lives. If it dies in
 * between, a jump to `landing` makes the call fail. */
CLINFER_API void clinfer_tools_guard_drivers(bool (*enter)(size_t driver, sigjmp_buf *landing),
                                             bool (*leave)(void));
/* Remembers a death, and returns a line that tells of it. Signal handlers may call it. */
CLINFER_API const char *clinfer_tools_driver_died(size_t driver, int wait_status);

/* Texts in these structs last for the callback. */
typedef struct clinfer_tuned_device {
    const char *platform, *name, *kernels;
    const char *file; /* that holds its tuning */
} clinfer_tuned_device;

typedef struct clinfer_search_result {
    const char *name;
    const char *type; /* of the weights that were timed, with these sizes */
    size_t rows, width, feed_width;
    double before, after; /* seconds for a layer's products; 0 if they could not be computed */
    bool changed;
    const char *choice;
    const char *problem; /* may be empty */
    size_t tried, rejected;
    uint64_t launches, clblast_calls;
} clinfer_search_result;

typedef struct clinfer_tune_options {
    const clinfer_device_options *devices;
    const clinfer_model *model;               /* may be NULL */
    const clinfer_speech_model *speech_model; /* instead of that; may be NULL */
    const char *const *searches;              /* by name; with none, all */
    size_t search_count;
    double seconds; /* for each device */
    bool reset;     /* delete the tuning instead */
    void (*device)(void *user, const clinfer_tuned_device *device);
    void (*progress)(void *user, const char *search, double fraction);
    void (*result)(void *user, const clinfer_search_result *result);
    void *user;
} clinfer_tune_options;

/* Where the CPU is the proper choice, it logs that there is nothing to tune and succeeds. */
CLINFER_API clinfer_status clinfer_tools_tune(const clinfer_tune_options *options,
                                              clinfer_error *error);

typedef struct clinfer_surveyed_device {
    const char *platform, *name, *board, *chip, *driver, *version, *tier;
    const char *tuning; /* the text of the file in use; may be empty */
    uint64_t compute_units, memory, max_allocation;
    bool integrated;
} clinfer_surveyed_device;

/* doc/troubleshooting.md lists the words that these texts can be. */
typedef struct clinfer_surveyed_check {
    const char *task, *subject, *kernel, *tier, *shape, *verdict, *why;
    bool is_fault;
    size_t rows, width, outputs; /* of a timed product */
    const char *unit;
    double amount, seconds, share; /* of one run; 0 if not measured */
} clinfer_surveyed_check;

typedef struct clinfer_survey_options {
    const clinfer_device_options *devices;
    const char *const *only; /* parts of the checks' labels; with none, all */
    size_t only_count;
    double seconds; /* for all devices together */
    void (*device)(void *user, const clinfer_surveyed_device *device);
    void (*progress)(void *user, const char *label, double fraction);
    void (*check)(void *user, const clinfer_surveyed_check *check);
    void *user;
} clinfer_survey_options;

/* Checks and times every kernel on the chosen devices. With none, it succeeds. */
CLINFER_API clinfer_status clinfer_tools_survey(const clinfer_survey_options *options,
                                                clinfer_error *error);
/* The texts without private names, each terminated, in one block to free. NULL if out of memory. */
CLINFER_API char *clinfer_tools_redact(const char *const *texts, size_t count);

typedef struct clinfer_kernel_time {
    const char *name;
    uint64_t launches, weight_bytes;
    double seconds;
} clinfer_kernel_time;

/* The devices behind a handle, for as long as that lives. */
typedef struct engine clinfer_engine;

CLINFER_API clinfer_engine *clinfer_tools_decoder_engine(clinfer_decoder *decoder);
CLINFER_API clinfer_engine *clinfer_tools_transcriber_engine(clinfer_transcriber *transcriber);

/* The name of one of the OpenCL devices, or NULL past the last. */
CLINFER_API const char *clinfer_tools_device_name(const clinfer_engine *engine, size_t device);
/* Bytes read and written per second in a large copy, or 0 if there is no room to measure it. */
CLINFER_API double clinfer_tools_bandwidth(clinfer_engine *engine, size_t device);
/* Reports each kernel that ran since the last call, under the device option `profile`. `visit`
 * may be NULL. */
CLINFER_API void clinfer_tools_take_profile(clinfer_engine *engine, size_t device,
                                            void (*visit)(void *user,
                                                          const clinfer_kernel_time *kernel),
                                            void *user);

/* What a model that is being downloaded may be used as. */
typedef struct clinfer_model_uses {
    bool language, speech, encoder;
} clinfer_model_uses;

/* Refuses a model that none of the `uses` could load, by its config.json or the start of its GGUF
 * file. Sets `*wants_more` if more of that file could change the answer. */
CLINFER_API clinfer_status clinfer_tools_preview_model(const char *name, const void *data,
                                                       size_t size, clinfer_model_uses uses,
                                                       bool *wants_more, clinfer_error *error);

/* Whether `path` looks like a Whisper model rather than another kind. */
CLINFER_API bool clinfer_tools_is_speech_model(const char *path);
/* A published size, such as "large-v3", with random weights. It cannot transcribe. */
CLINFER_API clinfer_status clinfer_tools_invent_speech_model(const char *size,
                                                             clinfer_speech_model **model,
                                                             clinfer_error *error);
CLINFER_API size_t clinfer_tools_most_speech_tokens(const clinfer_speech_model *model);
/* What "auto" came to. */
CLINFER_API const char *clinfer_tools_compute_type(const clinfer_transcriber *transcriber);
/* Encodes a window of noise, and makes the decoder's keys and values of it. */
CLINFER_API clinfer_status clinfer_tools_encode(clinfer_transcriber *transcriber,
                                                clinfer_error *error);
/* Then searches for exactly so many tokens, with all of the transcriber's beams. */
CLINFER_API clinfer_status clinfer_tools_decode(clinfer_transcriber *transcriber, size_t tokens,
                                                clinfer_error *error);
