/* The bytes of an audio file: in memory, in a file or on their way through a pipe. */
#pragma once

#include <clinfer/status.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct audio_bytes {
    char name[512];
    const unsigned char *memory; /* or NULL */
    int descriptor;              /* or -1 */
    bool is_pipe;                /* then it is read in order, and `size` is what has come so far */
    uint64_t size;
    size_t track; /* as in clinfer_audio_options */
    size_t head_size;
    unsigned char head[1 << 16]; /* a copy of the start */
};

/* These take it zeroed, with its name set. Close after a failure too. */
clinfer_status audio_bytes_open(const char *path, struct audio_bytes *bytes, clinfer_error *error);
void audio_bytes_wrap(const void *data, size_t size, struct audio_bytes *bytes);
void audio_bytes_close(struct audio_bytes *bytes);

/* A pipe's head is short at first, so that live sound is not kept waiting. This reads all of it. */
clinfer_status audio_bytes_fill_head(struct audio_bytes *bytes, clinfer_error *error);
/* `*size` is less than `capacity` only at the end. */
clinfer_status audio_bytes_read(struct audio_bytes *bytes, uint64_t offset, void *out,
                                size_t capacity, size_t *size, clinfer_error *error);
/* Copies memory, or a pipe of which only the head was read, into a file that has no name. */
clinfer_status audio_bytes_make_file(struct audio_bytes *bytes, clinfer_error *error);
