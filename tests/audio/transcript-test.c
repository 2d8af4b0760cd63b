/* What a model writes stays text in every format. */
#include "cli/support/transcript.h"
#include "tests/support/unit.h"

#include <math.h>
#include <stdlib.h>

static struct transcript awkward(void)
{
    struct transcript transcript = {.offset = 3600, .language = "fr"};
    assert_true(transcript_add(
        &transcript,
        &(clinfer_segment){.start = 0.02, .end = 59.9996, .text = " <b>é & --->\n\nx"}));
    assert_true(transcript_add(&transcript, &(clinfer_segment){
                                                .start = 61,
                                                .end = 62.5,
                                                .text = " a -- b\xff ",
                                                .average_log_probability = -INFINITY,
                                            }));
    return transcript;
}

static void assert_written(enum transcript_format format, const char *expected)
{
    struct transcript transcript = awkward();
    char *text = transcript_text(&transcript, format);
    assert_string_equal(text, expected);
    free(text);
    transcript_free(&transcript);
}

static void no_text_ends_a_cue_or_is_markup(void **state)
{
    (void)state;
    assert_written(TRANSCRIPT_TXT, "<b>é & --->  x\na -- b\uFFFD\n");
    assert_written(TRANSCRIPT_SRT, "1\n01:00:00,020 --> 01:01:00,000\n<b>é & ->  x\n\n"
                                   "2\n01:01:01,000 --> 01:01:02,500\na -- b\uFFFD\n\n");
    assert_written(TRANSCRIPT_VTT,
                   "WEBVTT\n\n01:00:00.020 --> 01:01:00.000\n&lt;b&gt;é &amp; ---&gt;  x\n\n"
                   "01:01:01.000 --> 01:01:02.500\na -- b\uFFFD\n\n");
}

static void the_whole_text_is_one_line(void **state)
{
    (void)state;
    struct transcript transcript = awkward();
    json_t *json = transcript_json(&transcript);
    assert_string_equal(json_string_value(json_object_get(json, "text")),
                        "<b>é & --->  x a -- b\uFFFD");
    assert_int_equal(json_array_size(json_object_get(json, "segments")), 2);
    const json_t *first = json_array_get(json_object_get(json, "segments"), 0);
    assert_int_equal(json_integer_value(json_object_get(first, "seek")), 360000);
    json_decref(json);
    transcript_free(&transcript);
}

static void cues_printed_early_are_those_of_the_whole(void **state)
{
    (void)state;
    static const char *const texts[] = {" One --> two &", " three.", " Four and five.", " Six"};
    struct transcript transcript = {.line_width = 10, .line_count = 2, .duration = 4.2};
    struct transcript_writer writer = {.format = TRANSCRIPT_VTT};
    struct bytes printed = {0};
    for (int i = 0; i < 4; i++) {
        transcript_add(&transcript, &(clinfer_segment){.start = i, .end = i + 1, .text = texts[i]});
        bytes_append_text(&printed, transcript_write(&writer, &transcript, false));
    }
    assert_non_null(strstr(printed.data, "three."));
    bytes_append_text(&printed, transcript_write(&writer, &transcript, true));
    char *whole = transcript_text(&transcript, TRANSCRIPT_VTT);
    assert_string_equal(printed.data, whole);
    assert_non_null(strstr(whole, "One --&gt;"));
    assert_non_null(strstr(whole, "\n\n00:00:02.000 --> 00:00:03.000\nFour\nand five.\n\n"
                                  "00:00:03.000 --> 00:00:04.000\nSix\n\n"));
    free(whole);
    bytes_free(&printed);
    transcript_writer_free(&writer);
    transcript_free(&transcript);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_text_ends_a_cue_or_is_markup),
        cmocka_unit_test(the_whole_text_is_one_line),
        cmocka_unit_test(cues_printed_early_are_those_of_the_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
