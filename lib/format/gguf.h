/* GGUF files, versions 2 and 3, whole or split. */
#pragma once

#include "base/reader.h"
#include "format/checkpoint.h"

/* A longer array is empty among the metadata, and is read through gguf_find_array. */
#define GGUF_MAX_COPIED_ITEMS 1024

enum gguf_tag {
    GGUF_U8,
    GGUF_I8,
    GGUF_U16,
    GGUF_I16,
    GGUF_U32,
    GGUF_I32,
    GGUF_F32,
    GGUF_BOOL,
    GGUF_STRING,
    GGUF_ARRAY,
    GGUF_U64,
    GGUF_I64,
    GGUF_F64,
    GGUF_TAG_COUNT,
};

/* Left in the file, since a vocabulary has hundreds of thousands of items. */
struct gguf_array {
    const char *key;
    enum gguf_tag tag;
    size_t count;
    struct reader items; /* known to hold all of them */
};

/* Reads checkpoint->path and the other parts that it names. */
clinfer_status gguf_read(struct checkpoint *checkpoint, clinfer_error *error);
/* Reads the keys in the first `size` bytes of a file, as far as they are there, and keeps no
 * tensor but one whose type is unknown. Sets `*is_cut` if it fails for want of more bytes. */
clinfer_status gguf_read_header(struct checkpoint *checkpoint, const void *data, size_t size,
                                struct stored_tensor *unreadable, bool *is_cut,
                                clinfer_error *error);

/* NULL if there is none. */
const struct gguf_array *gguf_find_array(const struct checkpoint *checkpoint, const char *key);
/* The next string in place, not terminated; NULL past the end. */
const char *gguf_next_string(struct reader *reader, size_t *length);
