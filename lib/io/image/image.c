#include "io/image/image.h"

#include "api/required.h"
#include "api/sized.h"
#include "base/bytes.h"

#include <clinfer/files.h>
#include <clinfer/io.h>

#include <stdlib.h>

#define MAX_PIXELS ((size_t)1 << 27)
#define MAX_SIDE 65535
#define PNG_MAGIC "\x89PNG"
#define JPEG_MAGIC "\xff\xd8\xff"
#define CONVERT " is not supported; convert it to PNG or JPEG"

bool image_allocate(struct image *image, size_t width, size_t height, size_t channels)
{
    if (!width || !height || width > MAX_SIDE || height > MAX_SIDE || width * height > MAX_PIXELS)
        return IMAGE_REFUSE(image, CLINFER_ERROR_INPUT,
                            "%zu by %zu pixels is over the limit of %zu in all, or %d on a side",
                            width, height, MAX_PIXELS, MAX_SIDE);
    image->width = width;
    image->height = height;
    image->pixels = calloc(width * height, channels);
    return image->pixels || IMAGE_REFUSE(image, CLINFER_ERROR_MEMORY, "out of memory");
}

#if defined HAVE_PNG || defined HAVE_JPEG
#include <libexif/exif-data.h>

bool image_read_exif(struct image *image, const uint8_t *tiff, size_t size)
{
    struct bytes marker = {0};
    bytes_append(&marker, EXIF_HEADER, sizeof EXIF_HEADER);
    bytes_append(&marker, tiff, size);
    ExifData *exif = marker.failed ? NULL
                                   : exif_data_new_from_data((unsigned char *)marker.data,
                                                             (unsigned)marker.size);
    bytes_free(&marker);
    if (!exif)
        return IMAGE_REFUSE(image, CLINFER_ERROR_MEMORY, "out of memory");
    /* libexif has made a short of one that was stored in another type. */
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->size >= sizeof(ExifShort))
        image->orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
    return true;
}
#endif

static bool turn_upright(struct image *image)
{
    unsigned how = image->orientation;
    if (how < 2 || how > 8)
        return true;
    /* What happens to the stored image's own axes. */
    bool swaps = how >= 5;
    bool mirrors = how == 2 || how == 3 || how == 7 || how == 8;
    bool flips = how == 3 || how == 4 || how == 6 || how == 7;
    uint8_t *stored = image->pixels;
    size_t width = image->width, height = image->height;
    bool turned = image_allocate(image, swaps ? height : width, swaps ? width : height, 3);
    for (size_t row = 0; turned && row < height; row++) {
        for (size_t column = 0; column < width; column++) {
            size_t x = mirrors ? width - 1 - column : column, y = flips ? height - 1 - row : row;
            memcpy(image->pixels + 3 * (swaps ? x * height + y : y * width + x),
                   stored + 3 * (row * width + column), 3);
        }
    }
    free(stored);
    return turned;
}

static bool has_at(const uint8_t *data, size_t size, size_t at, const char *magic)
{
    return size >= at + strlen(magic) && memcmp(data + at, magic, strlen(magic)) == 0;
}

static bool decode(const uint8_t *data, size_t size, struct image *image)
{
    static const struct {
        size_t at;
        const char *magic, *why;
    } others[] = {
        {0, "GIF8", "GIF" CONVERT},
        {8, "WEBP", "WebP" CONVERT},
        {4, "ftypavif", "AVIF" CONVERT},
        {4, "ftyphei", "HEIC" CONVERT},
        {4, "ftypmif1", "HEIF" CONVERT},
        {0, "II*", "TIFF" CONVERT},
        {0, "BM", "BMP" CONVERT},
        {0, PNG_MAGIC, "clinfer was built without libpng and libexif"},
        {0, JPEG_MAGIC, "clinfer was built without libjpeg and libexif"},
    };
#ifdef HAVE_PNG
    if (has_at(data, size, 0, PNG_MAGIC))
        return image_decode_png(data, size, image);
#endif
#ifdef HAVE_JPEG
    if (has_at(data, size, 0, JPEG_MAGIC))
        return image_decode_jpeg(data, size, image);
#endif
    clinfer_error kind; /* whose hints are about models */
    if (clinfer_file_explain(image->name, data, size, "an image", &kind))
        return IMAGE_REFUSE(image, CLINFER_ERROR_INPUT, "%s", kind.why);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (has_at(data, size, others[i].at, others[i].magic))
            return IMAGE_REFUSE(image, CLINFER_ERROR_UNSUPPORTED, "%s", others[i].why);
    }
    return IMAGE_REFUSE(image, CLINFER_ERROR_INPUT, "not a PNG or JPEG image");
}

clinfer_status clinfer_image_decode(const void *data, size_t size,
                                    const clinfer_image_options *given,
                                    clinfer_encoder_image *image, clinfer_error *error)
{
    RETURN_IF_NULL(error, image);
    *image = (clinfer_encoder_image){0};
    RETURN_IF_NULL_ARRAY(error, data, size);
    clinfer_image_options options;
    clinfer_status status =
        sized_copy(&options, sizeof options, given, "clinfer_image_options", error);
    if (status != CLINFER_OK)
        return status;
    struct image made = {.name = options.name ? options.name : "image"};
    if (decode(size ? data : "", size, &made) && turn_upright(&made)) {
        *image = (clinfer_encoder_image){made.pixels, made.width, made.height};
        return CLINFER_OK;
    }
    free(made.pixels);
    return FAIL(error, made.error.status, made.name, "%s", made.error.why);
}

void clinfer_image_free(clinfer_encoder_image *image)
{
    if (!image)
        return;
    free((void *)image->pixels);
    *image = (clinfer_encoder_image){0};
}
