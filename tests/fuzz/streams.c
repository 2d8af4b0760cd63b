/* The parsers of libclinfer-io and the CLI. Compressed audio and images are decoded by libraries.
 */
#include "tests/fuzz/targets.h"

#include "cli/serve/wyoming/event.h"
#include "io/audio/codec.h"
#include "io/audio/timeline.h"
#include "io/image/image.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

bool fuzz_audio(const uint8_t *data, size_t size)
{
    static struct audio_bytes bytes;
    static float piece[CODEC_PIECE];
    struct codec *codec = NULL;
    clinfer_error error;
    audio_bytes_wrap(size ? data : (const uint8_t *)"", size, &bytes);
    bool accepted = codec_open_wav(&bytes, &codec, &error) == CLINFER_OK && codec;
    if (codec)
        codec->close(codec);
    clinfer_audio *audio = NULL;
    accepted = accepted && clinfer_audio_open_bytes(data, size, NULL, &audio, &error) == CLINFER_OK;
    for (size_t got = 1; accepted && got > 0;)
        accepted = clinfer_audio_read(audio, piece, CODEC_PIECE, &got, &error) == CLINFER_OK;
    clinfer_audio_close(audio);
    return accepted;
}

bool fuzz_timeline(const uint8_t *data, size_t size)
{
    static float piece[1 << 10];
    struct timeline timeline = {.descriptor = memfd_create("input", MFD_CLOEXEC)};
    if (pwrite(timeline.descriptor, data, size, 0) != (ssize_t)size)
        abort();
    /* A few bytes can stand for hours of silence. */
    bool accepted = true;
    for (size_t got = 1, reads = 0; accepted && got > 0 && reads < 1000; reads++)
        accepted = timeline_read(&timeline, piece, sizeof piece, &got) == TIMELINE_OK;
    close(timeline.descriptor);
    return accepted && timeline.position > 0;
}

bool fuzz_wyoming(const uint8_t *data, size_t size)
{
    struct wyoming_event event;
    size_t done = 0;
    while (wyoming_parse((const char *)data + done, size - done, &event) == WYOMING_COMPLETE) {
        touch(event.payload, event.payload_size);
        json_decref(event.data);
        done += event.size;
    }
    return done == size;
}

/* What is read before ffmpeg starts. */
bool fuzz_picture(const uint8_t *data, size_t size)
{
    const struct image_format *format = image_find_format(data, size);
    return format && format->inspect &&
           format->inspect(data, size, &(struct image){.name = "input"});
}
