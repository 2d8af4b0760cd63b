/* What the CLI needs beyond the public API. Not installed: it may change at any time. */
#pragma once

#include <clinfer/decoder.h>
#include <clinfer/device.h>
#include <clinfer/network.h>

#include <stdio.h>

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
    const clinfer_model *model;  /* may be NULL */
    const char *const *searches; /* by name; with none, all */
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

typedef struct clinfer_kernel_time {
    const char *name;
    uint64_t launches, weight_bytes;
    double seconds;
} clinfer_kernel_time;

/* The name of one of the decoder's OpenCL devices, or NULL past the last. */
CLINFER_API const char *clinfer_tools_device_name(const clinfer_decoder *decoder, size_t device);
/* Bytes read and written per second in a large copy, or 0 if there is no room to measure it. */
CLINFER_API double clinfer_tools_bandwidth(clinfer_decoder *decoder, size_t device);
/* Reports each kernel that ran since the last call, under the device option `profile`. `visit`
 * may be NULL. */
CLINFER_API void clinfer_tools_take_profile(clinfer_decoder *decoder, size_t device,
                                            void (*visit)(void *user,
                                                          const clinfer_kernel_time *kernel),
                                            void *user);

/* If a file that starts with `data` is recognisably something else than `expected` ("an image"),
 * such as a Git LFS pointer, fills `error` and returns true. */
CLINFER_API bool clinfer_tools_explain_file(const char *path, const void *data, size_t size,
                                            const char *expected, clinfer_error *error);

typedef struct clinfer_array_file clinfer_array_file;

/* An .npy or .pb tensor. `array` lasts until the file is closed, which follows a failure too. */
CLINFER_API clinfer_status clinfer_tools_array_open(const char *path, clinfer_array_file **opened,
                                                    clinfer_array *array, clinfer_error *error);
CLINFER_API void clinfer_tools_array_close(clinfer_array_file *opened);
/* As .npy. False when out of memory; the stream keeps its own errors. */
CLINFER_API bool clinfer_tools_array_write(const clinfer_array *array, FILE *stream);
CLINFER_API const char *clinfer_tools_element_name(clinfer_element element);
