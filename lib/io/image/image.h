/* PNG and JPEG files as upright RGB pixels over white, with the values that Pillow gives. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IMAGE_MAX_PIXELS ((size_t)1 << 27)
#define IMAGE_MAX_SIDE 65535

/* The caller frees `pixels`, after a failure too. */
struct image {
    uint8_t *pixels;
    size_t width, height;
    unsigned orientation; /* EXIF's, from 1 to 8; 0 without one. It has been applied. */
    char problem[256];
};

/* False with a `problem`. */
bool image_decode(const uint8_t *data, size_t size, struct image *image);

/* For the decoders, which leave the pixels as they are stored. */
bool image_decode_png(const uint8_t *data, size_t size, struct image *image);
bool image_decode_jpeg(const uint8_t *data, size_t size, struct image *image);
/* Always false. */
bool image_refuse(struct image *image, const char *what, const char *detail);
bool image_allocate(struct image *image, size_t width, size_t height, size_t channels);
/* `tiff` is what follows "Exif\0\0". Whatever is damaged in it is ignored. */
void image_read_exif(struct image *image, const uint8_t *tiff, size_t size);
