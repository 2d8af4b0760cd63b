#include "io/audio/codec.h"

#ifdef HAVE_SNDFILE

#include <pthread.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>

/* What the decoder finds when it seeks to the end. */
enum shown_end {
    END_REAL,
    END_UNREACHABLE,
    END_AT_START,
};

struct sound {
    struct codec codec;
    SNDFILE *file;
    SF_INFO info;
    sf_count_t frames_read;
    sf_count_t start, position; /* where libsndfile's file begins, and where it is in that */
    enum shown_end end;
    clinfer_error failure; /* of reading the bytes */
};

static sf_count_t get_length(void *user)
{
    const struct sound *sound = user;
    return (sf_count_t)sound->codec.bytes->size - sound->start;
}

static sf_count_t get_position(void *user)
{
    return ((const struct sound *)user)->position;
}

static sf_count_t seek(sf_count_t offset, int whence, void *user)
{
    struct sound *sound = user;
    if (whence == SEEK_END && sound->end != END_REAL)
        return sound->end == END_AT_START ? (sound->position = 0) : -1;
    sf_count_t from = whence == SEEK_SET   ? 0
                      : whence == SEEK_CUR ? sound->position
                                           : get_length(user);
    if (offset < -from || offset > SF_COUNT_MAX / 2 - from)
        return -1;
    return sound->position = from + offset;
}

static sf_count_t read_bytes(void *out, sf_count_t count, void *user)
{
    struct sound *sound = user;
    size_t size = 0;
    if (count > 0)
        audio_bytes_read(sound->codec.bytes, (uint64_t)(sound->start + sound->position), out,
                         (size_t)count, &size, &sound->failure);
    sound->position += (sf_count_t)size;
    return (sf_count_t)size;
}

static bool open_from(struct sound *sound, sf_count_t start)
{
    /* libsndfile keeps the state of an open in globals. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static SF_VIRTUAL_IO functions = {get_length, seek, read_bytes, NULL, get_position};
    if (sound->file)
        sf_close(sound->file);
    sound->info = (SF_INFO){0};
    sound->start = start;
    sound->position = sound->frames_read = 0;
    pthread_mutex_lock(&lock);
    sound->file = sf_open_virtual(&functions, SFM_READ, &sound->info, sound);
    pthread_mutex_unlock(&lock);
    sound->codec.rate = (size_t)sound->info.samplerate;
    sound->codec.channels = (size_t)sound->info.channels;
    return sound->file != NULL;
}

/* Unless an MP3 file's first frame states its length, libsndfile guesses it from the size, and
 * stops there. With the size hidden, version 1.2.0 reads to the end. 1.2.2 then fails, but counts
 * the frames of a file that seems empty. */
static bool open_mp3_from(struct sound *sound, sf_count_t start)
{
    sound->end = END_UNREACHABLE;
    if (open_from(sound, start))
        return true;
    sound->end = END_AT_START;
    return open_from(sound, start);
}

static double seconds_in(const struct sound *sound, sf_count_t frames)
{
    return frames < SF_COUNT_MAX ? (double)frames / sound->info.samplerate : 0;
}

static bool is_mp3(const struct sound *sound)
{
    enum {
        FORMAT_MPEG = 0x230000
    }; /* which libsndfile names from version 1.1 on */
    return (sound->info.format & SF_FORMAT_TYPEMASK) == FORMAT_MPEG;
}

/* The last page of a whole Ogg stream is marked so, and ends with the file. */
static bool ogg_is_whole(struct sound *sound)
{
    enum {
        HEADER = 27,
        LONGEST_PAGE = HEADER + 255 * 256,
        LAST_PAGE = 4
    };
    unsigned char tail[LONGEST_PAGE];
    uint64_t length = sound->codec.bytes->size;
    size_t size = 0;
    audio_bytes_read(sound->codec.bytes, length > sizeof tail ? length - sizeof tail : 0, tail,
                     sizeof tail, &size, NULL);
    for (size_t left = HEADER; left <= size; left++) {
        const unsigned char *page = tail + size - left;
        if (memcmp(page, "OggS", 5) != 0)
            continue;
        size_t segments = page[HEADER - 1], needed = HEADER + segments;
        for (size_t i = 0; i < segments && HEADER + i < left; i++)
            needed += page[HEADER + i];
        /* Recorders that were stopped leave whole pages without the mark. */
        return needed == left || (needed < left && page[5] & LAST_PAGE);
    }
    return true;
}

static clinfer_status check_end(struct sound *sound, clinfer_error *error)
{
    const char *name = sound->codec.bytes->name;
    double held = seconds_in(sound, sound->frames_read);
    if (sound->failure.status != CLINFER_OK)
        return FAIL(error, sound->failure.status, name, "%s", sound->failure.why);
    if (sound->position < get_length(sound) && sf_error(sound->file))
        return FAIL(error, CLINFER_ERROR_INPUT, name, "damaged after %.1f seconds: %s", held,
                    sf_strerror(sound->file));
    if (sound->info.frames < SF_COUNT_MAX && !sound->start && held < sound->codec.seconds - 0.2)
        return CODEC_TRUNCATED(error, &sound->codec, held);
    if ((sound->info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_OGG && !ogg_is_whole(sound))
        return FAIL(error, CLINFER_ERROR_INPUT, name,
                    "truncated: the audio breaks off after %.1f seconds", held);
    return CLINFER_OK;
}

/* Where the next MP3 frame or Ogg stream may start, or -1. */
static sf_count_t find_sequel(struct sound *sound, sf_count_t from, bool mp3)
{
    unsigned char piece[1 << 12];
    for (size_t size = sizeof piece; size == sizeof piece; from += (sf_count_t)sizeof piece - 5) {
        audio_bytes_read(sound->codec.bytes, (uint64_t)from, piece, sizeof piece, &size, NULL);
        for (size_t i = 0; i + 6 <= size; i++) {
            const unsigned char *at = piece + i;
            if (mp3 ? memcmp(at, "ID3", 3) == 0 || (at[0] == 0xff && (at[1] & 0xe6) == 0xe2)
                    : memcmp(at, "OggS\0\2", 6) == 0)
                return from + (sf_count_t)i;
        }
        if (mp3) /* What is further on is a tag, perhaps with a picture. */
            break;
    }
    return -1;
}

/* libsndfile stops at the end of the first of several files that were joined. */
static bool open_sequel(struct sound *sound)
{
    bool mp3 = is_mp3(sound);
    if (!mp3 && (sound->info.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_OGG)
        return false;
    sf_count_t start = find_sequel(sound, sound->start + (mp3 ? sound->position : 1), mp3);
    return start > sound->start && sound->frames_read &&
           (mp3 ? open_mp3_from : open_from)(sound, start);
}

static clinfer_status read_sound(struct codec *codec, float out[CODEC_PIECE], size_t *frames,
                                 clinfer_error *error)
{
    struct sound *sound = (struct sound *)codec;
    clinfer_status status;
    do {
        sf_count_t got = sf_readf_float(sound->file, out, CODEC_PIECE / sound->info.channels);
        *frames = got > 0 ? (size_t)got : 0;
        sound->frames_read += (sf_count_t)*frames;
        if (*frames)
            return CLINFER_OK;
        status = check_end(sound, error);
    } while (status == CLINFER_OK && open_sequel(sound));
    return status;
}

static void close_sound(struct codec *codec)
{
    struct sound *sound = (struct sound *)codec;
    if (sound->file)
        sf_close(sound->file);
    free(sound);
}

clinfer_status codec_open_sndfile(struct audio_bytes *bytes, struct codec **codec,
                                  clinfer_error *error)
{
    clinfer_status status = bytes->is_pipe ? audio_bytes_make_file(bytes, error) : CLINFER_OK;
    if (status != CLINFER_OK)
        return status;
    struct sound *sound = calloc(1, sizeof *sound);
    if (!sound)
        return FAIL_MEMORY(error, bytes->name);
    sound->codec = (struct codec){.read = read_sound, .close = close_sound, .bytes = bytes};
    if (!open_from(sound, 0) || sound->info.frames == 0) {
        close_sound(&sound->codec);
        return CLINFER_OK;
    }
    sound->codec.seconds = seconds_in(sound, sound->info.frames);
    *codec = &sound->codec;
    if (is_mp3(sound) && !open_mp3_from(sound, 0))
        return FAIL(error, CLINFER_ERROR_INPUT, bytes->name, "its first frames are damaged");
    if (sound->end == END_AT_START)
        sound->codec.seconds = seconds_in(sound, sound->info.frames);
    return CLINFER_OK;
}

#else

clinfer_status codec_open_sndfile(struct audio_bytes *bytes, struct codec **codec,
                                  clinfer_error *error)
{
    (void)bytes, (void)codec, (void)error;
    return CLINFER_OK;
}

#endif
