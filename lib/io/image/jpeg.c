#include "io/image/image.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* These need stdio.h before them. */
#include <jerror.h>
#include <jpeglib.h>

#define EXIF_MARKER (JPEG_APP0 + 1)
#define MAX_SCANS 200 /* each is a pass over a whole progressive image */

struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    struct image *image;
    jmp_buf way_out;
};

static void give_up(j_common_ptr jpeg, const char *why)
{
    struct decoder *decoder = (struct decoder *)jpeg;
    error_set(&decoder->image->error, CLINFER_ERROR_INPUT, "",
              "a damaged or unusual JPEG image: %s", why);
    longjmp(decoder->way_out, 1);
}

static void fail(j_common_ptr jpeg)
{
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    give_up(jpeg, message);
}

/* Cameras cause many harmless warnings, but half an image would be labelled as if it were whole. */
static void warn(j_common_ptr jpeg, int level)
{
    if (level < 0 &&
        (jpeg->err->msg_code == JWRN_JPEG_EOF || jpeg->err->msg_code == JWRN_HIT_MARKER))
        give_up(jpeg, "the file is truncated");
}

static void count_scans(j_common_ptr jpeg)
{
    if (((j_decompress_ptr)jpeg)->input_scan_number > MAX_SCANS)
        give_up(jpeg, "it has too many scans");
}

/* Adobe's programs, and whatever follows them, store each ink inverted. */
static void inks_to_light(uint8_t *pixels, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        unsigned white = pixels[4 * i + 3];
        for (size_t channel = 0; channel < 3; channel++)
            pixels[3 * i + channel] = (uint8_t)((pixels[4 * i + channel] * white + 127) / 255);
    }
}

static bool decode(struct decoder *decoder, const uint8_t *data, size_t size)
{
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    struct image *image = decoder->image;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, data, size);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        size_t skip = sizeof EXIF_HEADER;
        if (marker->data_length > skip && memcmp(marker->data, EXIF_HEADER, skip) == 0 &&
            !image_read_exif(image, marker->data + skip, marker->data_length - skip))
            return false;
    }
    size_t channels = jpeg->num_components == 4 ? 4 : 3;
    jpeg->out_color_space = channels == 4 ? JCS_CMYK : JCS_RGB;
    if (!image_allocate(image, jpeg->image_width, jpeg->image_height, channels))
        return false;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = image->pixels + jpeg->output_scanline * image->width * channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (channels == 4)
        inks_to_light(image->pixels, image->width * image->height);
    return true;
}

static bool decode_or_jump_back(struct decoder *decoder, const uint8_t *data, size_t size)
{
    if (setjmp(decoder->way_out))
        return false;
    return decode(decoder, data, size);
}

bool image_decode_jpeg(const uint8_t *data, size_t size, struct image *image)
{
    struct decoder decoder = {.progress.progress_monitor = count_scans, .image = image};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.errors.error_exit = fail;
    decoder.errors.emit_message = warn;
    bool decoded = decode_or_jump_back(&decoder, data, size);
    jpeg_destroy_decompress(&decoder.jpeg);
    return decoded;
}
