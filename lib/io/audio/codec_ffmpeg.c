/* ffmpeg may use only formats that hold their own data, so a playlist cannot make it open anything
 * else. */
#include "io/audio/codec.h"
#include "io/audio/timeline.h"
#include "io/ffmpeg.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef HAVE_SNDFILE
#define BUILT_IN "not WAV, FLAC, Ogg, Opus or MP3 audio that can be read"
#else
#define BUILT_IN "not a 16 kHz WAV file (clinfer was built without libsndfile)"
#endif

static char containers[] =
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,eac3,flac,flv,loas,matroska,"
    "mov,mp3,mpc,mpc8,mpeg,mpegts,ogg,rm,truehd,tta,w64,wav,wv";

/* Not to mono, in which channels may cancel. One channel is the centre, and keeps its level. */
static char to_stereo[] = "aresample=16000:rematrix_maxval=1,"
                          "aformat=sample_fmts=flt:channel_layouts=mono|stereo,"
                          "pan=stereo|FL=FL+FC|FR=FR+FC";

struct ffmpeg {
    struct codec codec;
    struct ffmpeg_child child;
    struct timeline output;
};

/* From "Duration: 01:02:03.45". An estimate can be many times too long. */
static double stated_seconds(const struct ffmpeg *ffmpeg)
{
    static const char label[] = "  Duration:";
    char log[FFMPEG_LOG_PIECE];
    ffmpeg_read_log(&ffmpeg->child, false, log);
    char *at = strstr(log, label);
    if (!at || strstr(log, "Estimating duration from bitrate"))
        return 0;
    double seconds = 0;
    at += strlen(label) - 1;
    for (int part = 0; part < 3 && *at == ':'; part++)
        seconds = seconds * 60 + (double)strtoul(at + 1, &at, 10);
    return *at == '.' ? seconds + (double)strtoul(at + 1, NULL, 10) / 100 : seconds;
}

static double seconds_read(const struct ffmpeg *ffmpeg)
{
    return (double)ffmpeg->output.position / TIMELINE_FRAME_BYTES / CLINFER_SPEECH_SAMPLE_RATE;
}

static clinfer_status fail_for_track(const struct ffmpeg *ffmpeg, clinfer_error *error)
{
    static const char label[] = ": Audio: ";
    char log[FFMPEG_LOG_PIECE];
    ffmpeg_read_log(&ffmpeg->child, false, log);
    size_t count = 0;
    for (const char *at = log; (at = strstr(at, label)); at++)
        count++;
    return FAIL(error, CLINFER_ERROR_INPUT, ffmpeg->codec.bytes->name,
                "it has %zu sound track%s, so there is no track %zu", count, count == 1 ? "" : "s",
                ffmpeg->codec.bytes->track);
}

static clinfer_status explain(const struct ffmpeg *ffmpeg, bool failed, clinfer_error *error)
{
    const char *name = ffmpeg->codec.bytes->name;
    double held = seconds_read(ffmpeg);
    char log[FFMPEG_LOG_PIECE];
    ffmpeg_read_log(&ffmpeg->child, true, log);
    if (strstr(log, "moov atom not found"))
        return FAIL(error, CLINFER_ERROR_INPUT, name,
                    "truncated: the index at the end of this MP4 file is missing");
    if (strstr(log, ": partial file") || strstr(log, "] File ended prematurely"))
        return FAIL(error, CLINFER_ERROR_INPUT, name,
                    "truncated: the audio breaks off after %.1f seconds", held);
    if (!failed)
        return CLINFER_OK;
    if (strstr(log, "matches no streams") && ffmpeg->codec.bytes->track)
        return fail_for_track(ffmpeg, error);
    if (strstr(log, "does not contain any stream"))
        return FAIL(error, CLINFER_ERROR_INPUT, name, "it has no sound track");
    if (strstr(log, "Format not on whitelist") || strstr(log, "Not detecting m3u8"))
        return FAIL(error, CLINFER_ERROR_INPUT, name,
                    "not audio or video in a supported format; playlists are not followed");
    if (strstr(log, "/0: Invalid data found") || strstr(log, "opening input: Invalid data found"))
        return FAIL(error, CLINFER_ERROR_INPUT, name,
                    "not an audio or video file, or a damaged one");
    struct text_view reason = ffmpeg_reason(log);
    return FAIL(error, CLINFER_ERROR_INPUT, name, "ffmpeg cannot read it as audio: %.*s",
                (int)reason.size, reason.data);
}

/* Returns an errno value. */
static int spawn(struct ffmpeg *ffmpeg)
{
    size_t track = ffmpeg->codec.bytes->track;
    char stream[32];
    snprintf(stream, sizeof stream, "0:a:%zu", track - 1);
    /* clang-format off */
    char *const arguments[] = {
        FFMPEG_COMMAND, "-format_whitelist", containers,
        "-dts_delta_threshold", "3600", /* a shorter jump in an MPEG stream is a gap, not a cut */
        FFMPEG_INPUT,
        track ? "-map" : "-vn", track ? stream : "-sn", /* without a map, ffmpeg chooses */
        "-dn", "-map_metadata", "-1", "-map_chapters", "-1", "-af", to_stereo,
        "-c:a", "pcm_f32le", "-f", "matroska", "pipe:1",
        /* In MPEG and Ogg files, time 0 is the start of the first stream that some output uses. */
        "-map", "0:V:0?", "-map", "0:a:0?", "-c", "copy", "-f", "null", "-", NULL,
    };
    /* clang-format on */
    return ffmpeg_start(&ffmpeg->child, arguments, ffmpeg->codec.bytes->descriptor);
}

static clinfer_status start(struct ffmpeg *ffmpeg, clinfer_error *error)
{
    struct audio_bytes *bytes = ffmpeg->codec.bytes;
    clinfer_status status = audio_bytes_make_file(bytes, error);
    if (status != CLINFER_OK)
        return status;
    int problem = spawn(ffmpeg);
    ffmpeg->output.descriptor = ffmpeg->child.output;
    if (!problem)
        return CLINFER_OK;
    if (problem != ENOENT)
        return FAIL(error, CLINFER_ERROR_FAILED, bytes->name, "cannot start ffmpeg: %s",
                    strerror(problem));
    return FAIL(error, CLINFER_ERROR_UNSUPPORTED, bytes->name, "%s ffmpeg, which is not installed",
                bytes->track > 1 ? "a later sound track needs" : BUILT_IN "; other formats need");
}

static clinfer_status read_ffmpeg(struct codec *codec, float out[CODEC_PIECE], size_t *frames,
                                  clinfer_error *error)
{
    struct ffmpeg *ffmpeg = (struct ffmpeg *)codec;
    clinfer_status status = ffmpeg->output.descriptor < 0 ? start(ffmpeg, error) : CLINFER_OK;
    if (status != CLINFER_OK)
        return status;
    size_t size;
    enum timeline_status result =
        timeline_read(&ffmpeg->output, out, CODEC_PIECE * sizeof *out, &size);
    *frames = size / TIMELINE_FRAME_BYTES;
    if (result == TIMELINE_LONG_GAP)
        return FAIL(error, CLINFER_ERROR_INPUT, codec->bytes->name,
                    "damaged after %.1f seconds: its times jump by more than %d hours",
                    seconds_read(ffmpeg), TIMELINE_MAX_GAP_HOURS);
    if (result != TIMELINE_OK)
        return FAIL(error, CLINFER_ERROR_FAILED, "ffmpeg", "%s", strerror(errno));
    if (ffmpeg->output.position == size)
        codec->seconds = stated_seconds(ffmpeg);
    if (*frames)
        return CLINFER_OK;
    return explain(ffmpeg, !ffmpeg_wait(&ffmpeg->child), error);
}

static void close_ffmpeg(struct codec *codec)
{
    struct ffmpeg *ffmpeg = (struct ffmpeg *)codec;
    ffmpeg_close(&ffmpeg->child);
    free(ffmpeg);
}

clinfer_status codec_open_ffmpeg(struct audio_bytes *bytes, struct codec **codec,
                                 clinfer_error *error)
{
    struct ffmpeg *ffmpeg = malloc(sizeof *ffmpeg);
    if (!ffmpeg)
        return FAIL_MEMORY(error, bytes->name);
    *ffmpeg = (struct ffmpeg){
        .codec = {read_ffmpeg, close_ffmpeg, bytes, CLINFER_SPEECH_SAMPLE_RATE, TIMELINE_CHANNELS,
                  0},
        .output.descriptor = -1,
        .child = NO_FFMPEG_CHILD,
    };
    clinfer_status status = bytes->memory ? CLINFER_OK : start(ffmpeg, error);
    if (status == CLINFER_OK)
        *codec = &ffmpeg->codec;
    else
        close_ffmpeg(&ffmpeg->codec);
    return status;
}
