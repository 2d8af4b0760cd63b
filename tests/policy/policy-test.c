#include "tests/support/unit.h"

#include "base/bytes.h"
#include "base/sizes.h"
#include "policy/policy.h"
#include "policy/words.h"

#include <string.h>

static void print_rules(struct bytes *out, const char *name, const struct policy_rule *rules,
                        size_t count)
{
    for (const struct policy_rule *rule = rules; count-- > 0; rule++)
        bytes_printf(out, "%s(%s|%s|%s) ", name, rule->platform ? rule->platform : "",
                     rule->device ? rule->device : "", rule->min_driver ? rule->min_driver : "");
}

static void check_meaning(const char *text, size_t size, const char *wanted)
{
    struct policy policy;
    clinfer_error error;
    require_ok(policy_parse("p.yaml", text, size, &policy, &error), &error);
    struct bytes meaning = {0};
    print_rules(&meaning, "prefer", policy.prefer, policy.prefer_count);
    print_rules(&meaning, "avoid", policy.avoid, policy.avoid_count);
    for (size_t i = 0; i < policy.cpu_op_count; i++)
        bytes_printf(&meaning, "op(%s) ", policy.cpu_ops[i].text);
    for (size_t i = 0; i < policy.variable_count; i++)
        bytes_printf(&meaning, "%s=%s ", policy.variables[i].name, policy.variables[i].value);
    bytes_printf(&meaning, "%s %d MiB", policy.forbid_fallback ? "fail" : "cpu",
                 (int)(policy.memory_limit / MIB));
    if (!words_equal(meaning.data, wanted))
        fail_msg("%s\nmeans: %s", text, meaning.data);
    bytes_free(&meaning);
    policy_free(&policy);
}

static void every_spelling_means_the_same(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "version: 1\nprefer:\n  - platform: rusticl\n    min_driver: 23.1\navoid:\n"
        "  - platform: clover\nfallback: fail\nmemory_limit: 6GiB\ncpu_ops: [attention]\n"
        "env:\n  RUSTICL_ENABLE: radeonsi\n",

        "\xef\xbb\xbf# mine\r\n---\r\nversion: \"1\"\r\nprefer:\r\n- platform: rusticl\r\n"
        "  min_driver: \"23.1\"\r\n\r\navoid: [clover]  # hangs\r\nfallback: 'fail'\r\n"
        "memory_limit: 6 GiB\r\ncpu_ops:\r\n- attention\r\nenv: {RUSTICL_ENABLE: "
        "radeonsi}\r\n---\r\n",

        "Prefer: {Platform: Rusticl, MIN-DRIVER: '23.1'}\nAVOID: Clover\nFallback: FAIL\n"
        "Memory-Limit: 6g\nCPU_OPS: Attention\nEnv:\n\u00a0 rusticl_enable:\u00a0radeonsi",

        "{\"prefer\": [{\"platform\": &r \"rusticl\", \"min_driver\": 23.1, \"reason\": *r}, null],"
        " \"avoid\": \" clover \", \"fallback\": \"fail\", \"memory_limit\": \"6144 MB\","
        " \"cpu_ops\": \"attention\", \"env\": {\"RUSTICL_ENABLE\": \"radeonsi\"}}",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        check_meaning(texts[i], strlen(texts[i]),
                      "prefer(rusticl||23.1) avoid(clover||) op(attention) "
                      "RUSTICL_ENABLE=radeonsi fail 6144 MiB");
    static const char utf16[] = "\xff\xfe"
                                "a\0v\0o\0i\0d\0:\0 \0p\0o\0c\0l\0";
    check_meaning(utf16, sizeof utf16 - 1, "avoid(pocl||) cpu 0 MiB");
}

static void nothing_means_the_defaults(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",
        "\n\n",
        "\xef\xbb\xbf",
        "# only a comment\r\n",
        "---\n",
        "{}",
        "prefer:\navoid: []\nenv: ~\nmemory_limit:\nfallback: cpu\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        check_meaning(texts[i], strlen(texts[i]), "cpu 0 MiB");
}

static void check_refusal(const char *text, const char *place, const char *cause)
{
    struct policy policy;
    clinfer_error error;
    assert_int_equal(policy_parse("p.yaml", text, strlen(text), &policy, &error),
                     CLINFER_ERROR_INPUT);
    assert_string_equal(error.what, place);
    if (!strstr(error.why, cause))
        fail_msg("expected '%s' in: %s", cause, error.why);
}

static void mistakes_get_file_line_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"prefer:\n  - device: *580*\n", "p.yaml:2", "quote a value"},
        {"prefer:\n\t- pocl\n", "p.yaml:2", "tab"},
        {"prefer:\r\n  - platform: pocl\r\n\tdevice: x\r\n", "p.yaml:3", "tab"},
        {"prefer: pocl\n\nPrefer: clover\n", "p.yaml:3",
         "duplicate key 'prefer', already given on line 1"},
        {"avoid:\n- device: a\n  device: b\n", "p.yaml:3", "duplicate key 'device'"},
        {"env:\n  LP_CL: 1\n  LP_CL: 0\n", "p.yaml:3", "duplicate key 'LP_CL'"},
        {"# hello\nperfer: pocl\n", "p.yaml:2", "'perfer'; the nearest valid key is 'prefer'"},
        {"prefer:\n- platform: pocl\n  min_drivr: 3\n", "p.yaml:3", "is 'min_driver'"},
        {"avoid: “clover”\n", "p.yaml:1", "not plain ASCII"},
        {"avoid: [clovr]\n", "p.yaml:1", "the nearest is 'clover'"},
        {"prefer: rusticl, pocl\n", "p.yaml:1", "write a list"},
        {"prefer:\n- platform:pocl\n", "p.yaml:2", "space after each colon"},
        {"avoid:\n- reason: slow\n", "p.yaml:2", "needs a platform or a device"},
        {"prefer:\n- platform: [a, b]\n", "p.yaml:2", "single value"},
        {"prefer: {platform: pocl, min_driver: new}\n", "p.yaml:1", "such as 23.1"},
        {"prefer:\n- device: *580\n", "p.yaml:2", "quote a value that starts with *"},
        {"version: 2\n", "p.yaml:1", "version 1"},
        {"fallback: no\n", "p.yaml:1", "'cpu' or 'fail'"},
        {"memory_limit: 6\n", "p.yaml:1", "with a unit"},
        {"memory_limit: 1,5G\n", "p.yaml:1", "with a unit"},
        {"memory_limit: 99999999999T\n", "p.yaml:1", "with a unit"},
        {"env:\n  LD_PRELOAD: /tmp/x.so\n", "p.yaml:2", "not a variable of an OpenCL driver"},
        {"env:\n  OCL_ICD_VENDORS: x.so\n", "p.yaml:2", "not a variable of an OpenCL driver"},
        {"env: RUSTICL_ENABLE=radeonsi\n", "p.yaml:1", "NAME: value"},
        {"- pocl\n", "p.yaml:1", "made of lines such as"},
        {"prefer: pocl\n---\navoid: pocl\n", "p.yaml:3", "second document"},
        {"prefer: pocl\n# caf\xe9 au lait\n", "p.yaml:2", "UTF-8"},
        {"prefer: [pocl\n", "p.yaml:2", "from line 1"},
        {"prefer: \"po\\0cl\"\n", "p.yaml:1", "NUL"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_refusal(cases[i][0], cases[i][1], cases[i][2]);
}

static void bombs_are_refused(void **state)
{
    (void)state;
    struct bytes text = {0};
    bytes_append_text(&text, "a: &a [x, x, x, x, x, x, x, x, x]\n");
    for (int name = 'b'; name <= 'z'; name++) {
        bytes_printf(&text, "%c: &%c [x", name, name);
        for (int i = 0; i < 9; i++)
            bytes_printf(&text, ", *%c", name - 1);
        bytes_append_text(&text, "]\n");
    }
    check_refusal(text.data, "p.yaml:5", "aliases");
    check_refusal("prefer: &a [*a]\n", "p.yaml:1", "inside its own anchor");

    text.size = 0;
    bytes_printf(&text, "%.32s%.32s", "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[",
                 "]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]");
    check_refusal(text.data, "p.yaml:1", "made of lines such as");
    text.size = 0;
    char *brackets = bytes_extend(&text, MIB);
    require(brackets);
    memset(brackets, '[', MIB);
    check_refusal(text.data, "p.yaml:1", "32 levels");
    text.data[33] = '\0';
    check_refusal(text.data, "p.yaml:1", "32 levels");
    bytes_free(&text);
}

static void versions_compare_by_number(void **state)
{
    (void)state;
    assert_true(words_compare_versions("23.1.7-1", "23.1") > 0);
    assert_true(words_compare_versions("23.10", "23.9") > 0);
    assert_true(words_compare_versions("22.3.6", "23.1") < 0);
    assert_true(words_compare_versions("3635.0 (HSA1.1,LC)", "3635") == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_means_the_same),
        cmocka_unit_test(nothing_means_the_defaults),
        cmocka_unit_test(mistakes_get_file_line_and_cause),
        cmocka_unit_test(bombs_are_refused),
        cmocka_unit_test(versions_compare_by_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
