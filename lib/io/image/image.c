#include "io/image/image.h"

#include "base/sizes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool image_refuse(struct image *image, const char *what, const char *detail)
{
    snprintf(image->problem, sizeof image->problem, "%s%s", what, detail);
    return false;
}

bool image_allocate(struct image *image, size_t width, size_t height, size_t channels)
{
    if (!width || !height || width > IMAGE_MAX_SIDE || height > IMAGE_MAX_SIDE ||
        width * height > IMAGE_MAX_PIXELS) {
        snprintf(image->problem, sizeof image->problem,
                 "%zu by %zu pixels is over the limit of %zu in all, or %d on a side", width,
                 height, IMAGE_MAX_PIXELS, IMAGE_MAX_SIDE);
        return false;
    }
    image->width = width;
    image->height = height;
    image->pixels = calloc(width * height, channels);
    return image->pixels || image_refuse(image, "out of memory", "");
}

/* 0 past the end. */
static size_t tiff_number(const uint8_t *tiff, size_t size, size_t at, size_t bytes)
{
    size_t number = 0;
    for (size_t i = 0; i < bytes && at < size && bytes <= size - at; i++)
        number = number << 8 | tiff[at + (*tiff == 'I' ? bytes - 1 - i : i)];
    return number;
}

void image_read_exif(struct image *image, const uint8_t *tiff, size_t size)
{
    enum {
        ENTRY_SIZE = 12,
        ORIENTATION = 0x112,
        TYPE_LONG = 4,
    };
    size_t folder = tiff_number(tiff, size, 4, 4), count = tiff_number(tiff, size, folder, 2);
    for (size_t at = folder + 2; count-- && at < size; at += ENTRY_SIZE) {
        size_t bytes = tiff_number(tiff, size, at + 2, 2) == TYPE_LONG ? 4 : 2;
        size_t value = tiff_number(tiff, size, at + 8, bytes);
        if (tiff_number(tiff, size, at, 2) == ORIENTATION && value <= 8)
            image->orientation = (unsigned)value;
    }
}

static bool turn_upright(struct image *image)
{
    unsigned how = image->orientation;
    if (how < 2)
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

bool image_decode(const uint8_t *data, size_t size, struct image *image)
{
    static const struct {
        size_t at;
        const char *magic, *name;
    } others[] = {
        {0, "GIF8", "GIF"},     {8, "WEBP", "WebP"},     {4, "ftypavif", "AVIF"},
        {4, "ftyphei", "HEIC"}, {4, "ftypmif1", "HEIF"}, {0, "II*", "TIFF"},
        {0, "BM", "BMP"},
    };
    *image = (struct image){0};
    if (has_at(data, size, 0, "\x89PNG"))
        return image_decode_png(data, size, image) && turn_upright(image);
    if (has_at(data, size, 0, "\xff\xd8\xff"))
        return image_decode_jpeg(data, size, image) && turn_upright(image);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (has_at(data, size, others[i].at, others[i].magic))
            return image_refuse(image, others[i].name,
                                " is not supported; convert it to PNG or JPEG");
    }
    return image_refuse(image, "not a PNG or JPEG image", "");
}
