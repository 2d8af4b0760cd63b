/* The formats that go to ffmpeg, and what it leaves unread in them. */
#include "base/reader.h"
#include "base/sizes.h"
#include "base/view.h"
#include "io/image/image.h"

#define CONVERT "; convert it to PNG or JPEG"

enum tiff_tag {
    TAG_COMPRESSION = 259,
    TAG_PHOTOMETRIC = 262,
    TAG_ORIENTATION = 274,
    TAG_TILE_WIDTH = 322,
    TAG_SAMPLE_FORMAT = 339,
};

#define TIFF_UNSIGNED 1
#define TIFF_LONG 4
#define TIFF_OLD_JPEG 6
#define TIFF_JPEG 7
#define TIFF_YCBCR 6

static uint32_t read_number(struct reader *reader, size_t size, bool big_endian)
{
    const uint8_t *bytes = reader_take(reader, size);
    uint32_t number = 0;
    for (size_t i = 0; bytes && i < size; i++)
        number = number << 8 | bytes[big_endian ? i : size - 1 - i];
    return number;
}

/* A tag's single number, or 0. libexif reads only the first 64 KiB, and a TIFF file's directory
 * often follows its pixels. */
static uint32_t tiff_number(const uint8_t *data, size_t size, enum tiff_tag wanted)
{
    struct reader file = {data, size, 0, false}, entries = file;
    bool big_endian = read_number(&file, 4, true) >> 24 == 'M';
    reader_take(&entries, read_number(&file, 4, big_endian));
    for (uint32_t left = read_number(&entries, 2, big_endian); left && !entries.failed; left--) {
        uint32_t tag = read_number(&entries, 2, big_endian);
        size_t width = read_number(&entries, 2, big_endian) == TIFF_LONG ? 4 : 2;
        uint32_t count = read_number(&entries, 4, big_endian);
        uint32_t value = read_number(&entries, width, big_endian);
        reader_take(&entries, 4 - width);
        if (tag == wanted && count == 1)
            return value;
    }
    return 0;
}

static bool inspect_tiff(const uint8_t *data, size_t size, struct image *image)
{
    image->orientation = tiff_number(data, size, TAG_ORIENTATION);
    uint32_t compression = tiff_number(data, size, TAG_COMPRESSION);
    /* ffmpeg would give a blank picture, or other colours. */
    if (compression == TIFF_OLD_JPEG || compression == TIFF_JPEG ||
        tiff_number(data, size, TAG_TILE_WIDTH) ||
        tiff_number(data, size, TAG_PHOTOMETRIC) == TIFF_YCBCR ||
        tiff_number(data, size, TAG_SAMPLE_FORMAT) > TIFF_UNSIGNED)
        return IMAGE_REFUSE(
            image, CLINFER_ERROR_UNSUPPORTED,
            "TIFF with JPEG compression, tiles, YCbCr or signed values is not supported" CONVERT);
    return true;
}

static bool inspect_webp(const uint8_t *data, size_t size, struct image *image)
{
    struct reader file = {data, size, 0, false};
    reader_take(&file, 4);
    if (reader_u32(&file) > reader_left(&file))
        return IMAGE_REFUSE(image, CLINFER_ERROR_INPUT, "a truncated WebP image");
    reader_take(&file, 4);
    for (const char *name; (name = reader_take(&file, 4));) {
        size_t length = reader_u32(&file);
        const uint8_t *content = reader_take(&file, length);
        reader_take(&file, length % 2);
        if (!content || memcmp(name, "EXIF", 4) != 0)
            continue;
        size_t header = sizeof EXIF_HEADER;
        header = length >= header && memcmp(content, EXIF_HEADER, header) == 0 ? header : 0;
        image->orientation = tiff_number(content + header, length - header, TAG_ORIENTATION);
    }
    return true;
}

/* The byte of a property that has only one, or -1. */
static int property_in(struct text_view boxes, const char name[4])
{
    char header[8] = {[3] = sizeof header + 1};
    memcpy(header + 4, name, 4);
    size_t at = view_find(boxes, 0, (struct text_view){header, sizeof header}) + sizeof header;
    return at < boxes.size ? (uint8_t)boxes.data[at] : -1;
}

static bool inspect_avif(const uint8_t *data, size_t size, struct image *image)
{
    /* For each quarter turn against the clock: not mirrored, then upside down, then sideways. */
    static const uint8_t orientations[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
    struct reader file = {data, size, 0, false};
    struct text_view meta = {0};
    while (!file.failed && !meta.data) {
        size_t length = size_less(read_number(&file, 4, true), 4);
        const char *box = reader_take(&file, size_max(length, 4));
        if (box && memcmp(box, "meta", 4) == 0)
            meta = (struct text_view){box, length};
    }
    /* ffmpeg would give one tile, or what lies under the clear pixels. */
    if (view_contains(meta, view_of("dimg")) || view_contains(meta, view_of("auxiliary:alpha")))
        return IMAGE_REFUSE(image, CLINFER_ERROR_UNSUPPORTED,
                            "AVIF with tiles or transparency is not supported" CONVERT);
    int turns = property_in(meta, "irot"), axis = property_in(meta, "imir");
    image->orientation = orientations[turns < 0 ? 0 : turns % 4][axis < 0 ? 0 : 1 + axis % 2];
    return true;
}

/* ffmpeg takes a part of one for the whole. */
static bool inspect_qoi(const uint8_t *data, size_t size, struct image *image)
{
    static const char end[8] = {[7] = 1};
    return view_ends_with((struct text_view){(const char *)data, size},
                          (struct text_view){end, sizeof end}) ||
           IMAGE_REFUSE(image, CLINFER_ERROR_INPUT, "a truncated QOI image");
}

/* Phones store them in tiles, which ffmpeg does not join. */
static bool refuse_heif(const uint8_t *data, size_t size, struct image *image)
{
    (void)data, (void)size;
    return IMAGE_REFUSE(image, CLINFER_ERROR_UNSUPPORTED, "HEIF is not supported" CONVERT);
}

#define MAGIC(offset, bytes) offset, bytes, sizeof(bytes) - 1

static const struct {
    size_t at;
    const char *magic;
    size_t magic_size;
    struct image_format format;
} formats[] = {
    {MAGIC(8, "WEBP"), {"WebP", "webp_pipe", inspect_webp}},
    {MAGIC(4, "ftypavif"), {"AVIF", "mov", inspect_avif}},
    {MAGIC(4, "ftypavis"), {"AVIF", "mov", inspect_avif}},
    {MAGIC(4, "ftyphei"), {"HEIF", NULL, refuse_heif}},
    {MAGIC(4, "ftypmif1"), {"HEIF", NULL, refuse_heif}},
    {MAGIC(0, "II*\0"), {"TIFF", "tiff_pipe", inspect_tiff}},
    {MAGIC(0, "MM\0*"), {"TIFF", "tiff_pipe", inspect_tiff}},
    {MAGIC(0, "GIF8"), {"GIF", "gif", NULL}},
    {MAGIC(0, "BM"), {"BMP", "bmp_pipe", NULL}},
    {MAGIC(0, "\xff\x0a"), {"JPEG XL", "jpegxl_pipe", NULL}},
    {MAGIC(4, "JXL \r\n"), {"JPEG XL", "jpegxl_pipe", NULL}},
    {MAGIC(0, "\xff\x4f\xff\x51"), {"JPEG 2000", "j2k_pipe", NULL}},
    {MAGIC(4, "jP  \r\n"), {"JPEG 2000", "j2k_pipe", NULL}},
    {MAGIC(0, "P1"), {"PBM", "pbm_pipe", NULL}},
    {MAGIC(0, "P2"), {"PGM", "pgm_pipe", NULL}},
    {MAGIC(0, "P3"), {"PPM", "ppm_pipe", NULL}},
    {MAGIC(0, "P4"), {"PBM", "pbm_pipe", NULL}},
    {MAGIC(0, "P5"), {"PGM", "pgm_pipe", NULL}},
    {MAGIC(0, "P6"), {"PPM", "ppm_pipe", NULL}},
    {MAGIC(0, "P7"), {"PAM", "pam_pipe", NULL}},
    {MAGIC(0, "qoif"), {"QOI", "qoi_pipe", inspect_qoi}},
    {MAGIC(0, "8BPS"), {"Photoshop", "psd_pipe", NULL}},
    {MAGIC(0, "DDS "), {"DDS", "dds_pipe", NULL}},
    {MAGIC(0, "\x0a\x05\x01"), {"PCX", "pcx_pipe", NULL}},
    {MAGIC(0, "\x01\xda"), {"SGI", "sgi_pipe", NULL}},
    {MAGIC(0, "\0\0\1\0"), {"ICO", "ico", NULL}},
};

const struct image_format *image_find_format(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (size >= formats[i].at + formats[i].magic_size &&
            memcmp(data + formats[i].at, formats[i].magic, formats[i].magic_size) == 0)
            return &formats[i].format;
    return NULL;
}
