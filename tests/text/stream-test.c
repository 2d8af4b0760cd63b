#include "tests/text/fixtures.h"

#include "text/stream.h"

/* Pushes each part of `parts`, which "|" separates, and checks what comes out after each and at the
 * end. Encoded apart, broken characters become byte tokens. */
static bool expect_stream(const char *family, struct text_stream_options options, const char *parts,
                          const char *expected)
{
    struct tokenizer *tokenizer = fixture_tokenizer(family);
    struct text_stream *stream;
    clinfer_error error;
    require_ok(text_stream_create(tokenizer, &options, &stream, &error), &error);
    struct bytes shown = {0};
    struct text_view text = view_of(parts), ready;
    for (size_t start = 0, end; start < text.size; start = end + 1) {
        end = view_find(text, start, view_of("|"));
        struct token_list tokens = fixture_encode(tokenizer, view_slice(text, start, end),
                                                  (struct encode_options){.parse_special = true});
        for (size_t i = 0; i < tokens.count; i++) {
            require_ok(text_stream_push(stream, tokens.ids[i], &ready, &error), &error);
            bytes_append_text(&shown, ready.data);
        }
        bytes_append_text(&shown, "|");
        token_list_free(&tokens);
    }
    require_ok(text_stream_finish(stream, &ready, &error), &error);
    bytes_append_text(&shown, ready.data);
    assert_string_equal(shown.data, expected);
    bool stopped = text_stream_stopped(stream);
    bytes_free(&shown);
    text_stream_free(stream);
    tokenizer_free(tokenizer);
    return stopped;
}

static void only_whole_characters_come_out(void **state)
{
    (void)state;
    struct text_stream_options plain = {0};
    expect_stream("gpt2", plain, "a\xf0|\x9f\xa6|\x99z", "a||🦙z|");
    expect_stream("gemma", plain, "\xe4|\xbd|\xa0 x", "||你 x|");
    /* As Python's errors="replace". */
    expect_stream("gpt2", plain, "\xf0\x9f|x|\xff|\xed\xa0\x80|\xe4\xbd", "|�x|�|���||�");
}

static void control_tokens_and_the_added_space_are_hidden(void **state)
{
    (void)state;
    struct text_stream_options answer = {.starts_text = true}, continuation = {0};
    expect_stream("llama2", answer, "<s>|Hello|World|<think>", "|Hello| World|<think>|");
    expect_stream("llama2", continuation, "Hello", " Hello|");
    expect_stream("gpt2", answer, " the", " the|");
}

static void stop_strings_are_held_back(void **state)
{
    (void)state;
    const char *const stops[] = {"", "aab", "世界", "<mask>"};
    struct text_stream_options options = {.stops = stops, .stop_count = 4};
    assert_true(expect_stream("gpt2", options, "xa|a|a|bc|d", "x||a|||"));
    assert_false(expect_stream("gpt2", options, "xa|ac|世", "x|aac||世"));
    assert_true(expect_stream("gpt2", options, "1世\xe7|\x95\x8c", "1||"));
    assert_true(expect_stream("gpt2", options, "a|<mask>|x", "|a||"));
    /* A reply's markers are control tokens, which must not overtake the text before them. */
    assert_false(expect_stream("gpt2", options, "xa|<s>|b", "x|a|b|"));
    options.keep_stop = true;
    assert_true(expect_stream("gpt2", options, "xa|a|a|bc|d", "xa|a|a|b||"));
    assert_false(expect_stream("gpt2", options, "xa|ac|世", "xa|ac|世|"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_characters_come_out),
        cmocka_unit_test(control_tokens_and_the_added_space_are_hidden),
        cmocka_unit_test(stop_strings_are_held_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
