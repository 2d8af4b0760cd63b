/* A program's input and output files. Any thread may call these. */
#ifndef CLINFER_FILES_H
#define CLINFER_FILES_H

#include <clinfer/network.h>

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* If a file that starts with `data` is recognisably something else than `expected` ("an image"),
 * such as a Git LFS pointer, fills `error` and returns true. */
CLINFER_API bool clinfer_file_explain(const char *path, const void *data, size_t size,
                                      const char *expected, clinfer_error *error);

typedef struct clinfer_array_file clinfer_array_file;

/* An .npy or .pb tensor. `array` lasts until the file is closed. */
CLINFER_API clinfer_status clinfer_array_open(const char *path, clinfer_array_file **opened,
                                              clinfer_array *array, clinfer_error *error);
CLINFER_API void clinfer_array_close(clinfer_array_file *opened);
/* As .npy. Errors of the stream are left for ferror and fclose to tell. */
CLINFER_API clinfer_status clinfer_array_write(const clinfer_array *array, FILE *stream,
                                               clinfer_error *error);
/* A constant text, such as "float32". */
CLINFER_API const char *clinfer_element_name(clinfer_element element);

#ifdef __cplusplus
}
#endif

#endif
