#include "cli/serve/routes/sound_file.h"

#include "cli/support/wav.h"

#include <string.h>

#define OPENAI_RATE 24000

static bool refuse_format(struct refusal *refusal, const char *why)
{
    return refuse_field(refusal, "response_format", "cannot be written here (%s); ask for wav",
                        why);
}

#ifdef HAVE_SNDFILE

#include <sndfile.h>
#include <soxr.h>

/* SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III, which headers before 1.1 lack. */
#define FORMAT_MP3 0x230082
#define FRAMES_IN_A_WRITE 4096

struct memory_file {
    struct bytes *bytes;
    sf_count_t position;
    bool failed;
};

static sf_count_t memory_length(void *user)
{
    return (sf_count_t)((struct memory_file *)user)->bytes->size;
}

static sf_count_t memory_tell(void *user)
{
    return ((struct memory_file *)user)->position;
}

static sf_count_t memory_seek(sf_count_t offset, int whence, void *user)
{
    offset += whence == SEEK_END ? memory_length(user) : whence == SEEK_CUR ? memory_tell(user) : 0;
    if (offset < 0 || offset > memory_length(user))
        return -1;
    return ((struct memory_file *)user)->position = offset;
}

static sf_count_t memory_write(const void *data, sf_count_t count, void *user)
{
    struct memory_file *file = user;
    if (!bytes_reserve(file->bytes, (size_t)count)) {
        file->failed = true;
        return 0;
    }
    memcpy(file->bytes->data + file->position, data, (size_t)count);
    file->position += count;
    if (file->position > memory_length(file))
        file->bytes->size = (size_t)file->position;
    return count;
}

static bool compress(enum sound_format format, const int16_t *samples, size_t count, uint32_t rate,
                     struct bytes *bytes, struct refusal *refusal)
{
    static const int codes[] = {
        [SOUND_MP3] = FORMAT_MP3,
        [SOUND_OPUS] = SF_FORMAT_OGG | SF_FORMAT_OPUS,
        [SOUND_FLAC] = SF_FORMAT_FLAC | SF_FORMAT_PCM_16,
    };
    SF_VIRTUAL_IO calls = {.get_filelen = memory_length,
                           .seek = memory_seek,
                           .write = memory_write,
                           .tell = memory_tell};
    struct memory_file memory = {.bytes = bytes};
    SF_INFO info = {.samplerate = (int)rate, .channels = 1, .format = codes[format]};
    SNDFILE *file = sf_open_virtual(&calls, SFM_WRITE, &info, &memory);
    if (!file)
        return refuse_format(refusal, "libsndfile lacks it");
    for (size_t done = 0; done < count && !memory.failed; done += FRAMES_IN_A_WRITE) {
        sf_count_t size =
            count - done < FRAMES_IN_A_WRITE ? (sf_count_t)(count - done) : FRAMES_IN_A_WRITE;
        memory.failed |= sf_write_short(file, samples + done, size) != size;
    }
    if (sf_close(file) != 0 || memory.failed || !bytes_reserve(bytes, 0))
        return refuse(refusal, STATUS_FAILED, "the speech could not be encoded");
    return true;
}

static bool resample(const int16_t *samples, size_t count, uint32_t rate, struct bytes *out,
                     struct refusal *refusal)
{
    size_t room = count * OPENAI_RATE / rate + 2, made = 0;
    soxr_io_spec_t types = soxr_io_spec(SOXR_INT16_I, SOXR_INT16_I);
    types.flags |= SOXR_NO_DITHER;
    if (!bytes_reserve(out, room * sizeof *samples) ||
        (count && soxr_oneshot(rate, OPENAI_RATE, 1, samples, count, NULL, out->data, room, &made,
                               &types, NULL, NULL)))
        return refuse_no_memory(refusal);
    out->size = made * sizeof *samples;
    return true;
}

/* Opus and MP3 know only a few rates, and raw samples have no way to tell theirs. */
static bool convert(enum sound_format format, const int16_t *samples, size_t count, uint32_t rate,
                    struct bytes *file, struct refusal *refusal)
{
    if (format == SOUND_FLAC)
        return compress(format, samples, count, rate, file, refusal);
    if (format == SOUND_PCM)
        return resample(samples, count, rate, file, refusal);
    struct bytes even = {0};
    bool done = resample(samples, count, rate, &even, refusal) &&
                compress(format, (const void *)even.data, even.size / sizeof *samples, OPENAI_RATE,
                         file, refusal);
    bytes_free(&even);
    return done;
}

#else

static bool convert(enum sound_format format, const int16_t *samples, size_t count, uint32_t rate,
                    struct bytes *file, struct refusal *refusal)
{
    (void)format, (void)samples, (void)count, (void)rate, (void)file;
    return refuse_format(refusal, "clinfer was built without libsndfile");
}

#endif

const char *sound_media_type(enum sound_format format)
{
    static const char *const types[] = {"audio/mpeg", "audio/ogg", "audio/flac", "audio/wav",
                                        "audio/pcm"};
    return types[format];
}

bool sound_check_format(enum sound_format format, uint32_t rate, struct refusal *refusal)
{
    struct bytes file = {0};
    bool can = sound_encode(format, NULL, 0, rate, &file, refusal);
    bytes_free(&file);
    return can;
}

bool sound_encode(enum sound_format format, const int16_t *samples, size_t count, uint32_t rate,
                  struct bytes *file, struct refusal *refusal)
{
    if (format != SOUND_WAV)
        return convert(format, samples, count, rate, file, refusal);
    struct wav_header header = wav_header(rate, count);
    return (bytes_append(file, &header, sizeof header) &&
            bytes_append(file, samples, count * sizeof *samples)) ||
           refuse_no_memory(refusal);
}
