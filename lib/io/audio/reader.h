/* Audio files as mono samples at 16 kHz, a piece at a time. Nothing here prints, and readers are
 * independent of each other, so a server's threads can each have one. */
#pragma once

#include <clinfer/status.h>

#include <stddef.h>

struct audio_reader;

/* The path "-" is standard input. Bad audio is CLINFER_ERROR_INPUT, here or when it is read;
 * CLINFER_ERROR_UNSUPPORTED means that ffmpeg or a library is missing. */
clinfer_status audio_open_file(const char *path, struct audio_reader **reader,
                               clinfer_error *error);
/* `name` is only what errors call it. It and the bytes must outlast the reader. If they need
 * ffmpeg, it starts with the first read, so a reader that waits in a queue costs little. */
clinfer_status audio_open_bytes(const char *name, const void *data, size_t size,
                                struct audio_reader **reader, clinfer_error *error);
void audio_close(struct audio_reader *reader);

/* The next samples, which last until the next call. `*count` is 0 only at the end. A small file
 * can hold days of silence, so a server should count what it gets. */
clinfer_status audio_read(struct audio_reader *reader, const float **samples, size_t *count,
                          clinfer_error *error);
/* The whole length as the file states it; 0 if it does not. */
double audio_seconds(const struct audio_reader *reader);
