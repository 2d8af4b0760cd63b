/* Wyoming's framing. */
#include "tests/support/unit.h"

#include "cli/serve/wyoming/event.h"

#include <string.h>

static void an_event_is_complete_only_with_its_last_byte(void **state)
{
    (void)state;
    static const char bytes[] =
        "{\"type\": \"audio-chunk\", \"data\": {\"rate\": 1, \"width\": 2}, "
        "\"data_length\": 11, \"payload_length\": 3}\r\n{\"rate\": 8}a\nb{";
    size_t size = sizeof bytes - 2;
    struct wyoming_event event;
    for (size_t part = 0; part < size; part++) {
        assert_int_equal(wyoming_parse(bytes, part, &event), WYOMING_INCOMPLETE);
        assert_true(event.size > part && event.size <= size && !event.data);
    }
    assert_int_equal(wyoming_parse(bytes, size + 1, &event), WYOMING_COMPLETE);
    assert_string_equal(event.type, "audio-chunk");
    assert_true(event.size == size && event.payload_size == 3);
    assert_memory_equal(event.payload, "a\nb", 3);
    assert_int_equal(json_integer_value(json_object_get(event.data, "rate")), 8);
    assert_int_equal(json_integer_value(json_object_get(event.data, "width")), 2);
    json_decref(event.data);
}

static void bad_events_are_refused_without_waiting_for_more(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "POST / HTTP/1.1\r\n",
        "\n",
        "[]\n",
        "{\"type\": 1}\n",
        "{\"type\": \"a\", \"data\": []}\n",
        "{\"type\": \"a\", \"data_length\": 2}\n[]",
        "{\"type\": \"a\", \"data_length\": -1}\n",
        "{\"type\": \"a\", \"data_length\": 1.5}\n",
        "{\"type\": \"a\", \"data_length\": 262145}\n",
        "{\"type\": \"a\", \"payload_length\": 9223372036854775807}\n",
    };
    struct wyoming_event event;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(wyoming_parse(cases[i], strlen(cases[i]), &event), WYOMING_MALFORMED);
        assert_true(event.problem && !event.data);
    }
    static const char endless[WYOMING_MAX_JSON];
    assert_int_equal(wyoming_parse(endless, sizeof endless, &event), WYOMING_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_event_is_complete_only_with_its_last_byte),
        cmocka_unit_test(bad_events_are_refused_without_waiting_for_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
