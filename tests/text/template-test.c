#include "tests/text/fixtures.h"

#include "base/sizes.h"
#include "text/chat.h"
#include "text/chat_builtin.h"
#include "text/json_fields.h"

#define SYSTEM_CHAT                                                                                \
    "{'messages': [{'role': 'system', 'content': 'S'}, {'role': 'user', 'content': 'U'},"          \
    " {'role': 'assistant', 'content': 'A'}, {'role': 'user', 'content': 'V'}]}"

static struct chat_request request_for(const json_t *chat)
{
    struct tm today = {.tm_year = 2024 - 1900, .tm_mon = 6, .tm_mday = 4, .tm_hour = 12};
    return (struct chat_request){json_object_get(chat, "messages"),
                                 json_object_get(chat, "tools"),
                                 json_object_get(chat, "variables"),
                                 flag_at(chat, "add_generation_prompt", true),
                                 mktime(&today),
                                 0};
}

static clinfer_status render(struct text_view source, const json_t *chat,
                             struct marked_bytes *prompt, clinfer_error *error)
{
    struct jinja_template *compiled;
    struct chat_request request = request_for(chat);
    clinfer_status status = chat_template_create(source, "test", &compiled, error);
    if (status == CLINFER_OK)
        status = chat_template_render(compiled, &request, view_of("<s>"), view_of("</s>"), prompt,
                                      error);
    jinja_free(compiled);
    return status;
}

/* `expected` is NULL where rendering must fail. */
static void expect_text(struct text_view source, const json_t *chat, const char *expected)
{
    struct marked_bytes prompt = {0};
    clinfer_error error;
    if (expected) {
        require_ok(render(source, chat, &prompt, &error), &error);
        assert_string_equal(view_of_bytes(&prompt.text).data, expected);
    } else if (render(source, chat, &prompt, &error) != CLINFER_ERROR_INPUT) {
        fail_msg("no error from %.*s", VIEW_FORMAT(source));
    }
    marked_free(&prompt);
}

static void snippets_render_as_in_python(void **state)
{
    (void)state;
    json_t *all = fixture_json("templates.json"), *snippets = json_object_get(all, "snippets");
    json_t *chat = fixture_parse("{'messages': []}");
    require(json_object_size(snippets));
    expect_text(view_of("{{ strftime_now('%Y' * 500) | length }}"), chat, "2000");
    for (void *item = json_object_iter(snippets); item;
         item = json_object_iter_next(snippets, item)) {
        struct text_view source = view_of(json_object_iter_key(item));
        expect_text(source, chat, json_string_value(json_object_iter_value(item)));
        /* A template that is cut short either works or is refused. */
        for (size_t size = 0; size < source.size; size++) {
            struct marked_bytes prompt = {0};
            clinfer_status status = render(view_slice(source, 0, size), chat, &prompt, NULL);
            assert_true(status == CLINFER_OK || status == CLINFER_ERROR_INPUT);
            marked_free(&prompt);
        }
    }
    json_decref(chat);
    json_decref(all);
}

static struct bytes as_saved_on_windows(struct bytes source)
{
    struct bytes saved = {0};
    bytes_append_text(&saved, "\xef\xbb\xbf");
    for (size_t i = 0; i < source.size; i++)
        bytes_printf(&saved, "%s%c", source.data[i] == '\n' ? "\r" : "", source.data[i]);
    return saved;
}

static void whole_templates_render_as_in_python(void **state)
{
    (void)state;
    json_t *all = fixture_json("templates.json"), *files = json_object_get(all, "files");
    require(json_object_size(files));
    for (void *file = json_object_iter(files); file; file = json_object_iter_next(files, file)) {
        struct bytes path = {0};
        bytes_printf(&path, "templates/%s", json_object_iter_key(file));
        struct bytes source = fixture_read(path.data), windows = as_saved_on_windows(source);
        json_t *results = json_object_iter_value(file);
        for (void *item = json_object_iter(results); item;
             item = json_object_iter_next(results, item)) {
            const json_t *chat =
                json_object_get(json_object_get(all, "chats"), json_object_iter_key(item));
            const char *expected = json_string_value(json_object_iter_value(item));
            expect_text(view_of_bytes(&source), chat, expected);
            expect_text(view_of_bytes(&windows), chat, expected);
        }
        bytes_free(&windows);
        bytes_free(&source);
        bytes_free(&path);
    }
    json_decref(all);
}

static void go_templates_give_the_prompts_that_ollama_makes(void **state)
{
    (void)state;
    json_t *cases = fixture_json("go_reference.json");
    require(json_array_size(cases));
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *chat = json_array_get(cases, i);
        struct bytes path = {0};
        bytes_printf(&path, "templates/%s", text_at(chat, "template").data);
        struct bytes source = fixture_read(path.data), windows = as_saved_on_windows(source);
        expect_text(view_of_bytes(&source), chat, text_at(chat, "prompt").data);
        expect_text(view_of_bytes(&windows), chat, text_at(chat, "prompt").data);
        for (size_t size = i % 5; size < source.size; size += 5) {
            struct marked_bytes prompt = {0};
            clinfer_status status =
                render((struct text_view){source.data, size}, chat, &prompt, NULL);
            assert_true(status == CLINFER_OK || status == CLINFER_ERROR_INPUT);
            marked_free(&prompt);
        }
        bytes_free(&windows);
        bytes_free(&source);
        bytes_free(&path);
    }
    json_decref(cases);
}

static void a_refused_go_template_has_its_line_and_a_way_out(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\n{{ .Prompt | html }}", "line 2: unsupported use of html"},
        {"{{ if .System }}\n\n", "line 3: expected {{ end }}"},
        {"{{ .Prompt }}{{ end }}", "belongs to nothing"},
        {"{{ if 1 }}{{ $a := 1 }}{{ end }}{{ $a }}", "undefined variable $a"},
        {"{{ if ((((((((((((((((((((((((((((((((1", "nested too deeply"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct jinja_template *compiled;
        clinfer_error error;
        expect_error(chat_template_create(view_of(cases[i][0]), "test", &compiled, &error), &error,
                     CLINFER_ERROR_INPUT, cases[i][1]);
        assert_non_null(strstr(error.hint, "--chat-template"));
    }
}

static void built_in_templates_give_their_formats(void **state)
{
    (void)state;
    static const char *const formats[][2] = {
        {"chatml", "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n"
                   "<|im_start|>assistant\nA<|im_end|>\n<|im_start|>user\nV<|im_end|>\n<|im_start|>"
                   "assistant\n"},
        {"falcon", "S\n\nUser: U\n\nAssistant: A\n\nUser: V\n\nAssistant:"},
        {"gemma",
         "<s><start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
         "<start_of_turn>user\nV<end_of_turn>\n<start_of_turn>model\n"},
        {"gemma4", "<s><|turn>system\nS<turn|>\n<|turn>user\nU<turn|>\n<|turn>model\nA<turn|>\n"
                   "<|turn>user\nV<turn|>\n<|turn>model\n"},
        {"gemma4-large",
         "<s><|turn>system\nS<turn|>\n<|turn>user\nU<turn|>\n<|turn>model\nA<turn|>\n"
         "<|turn>user\nV<turn|>\n<|turn>model\n<|channel>thought\n<channel|>"},
        {"glm4.7",
         "[gMASK]<sop><|system|>S<|user|>U<|assistant|></think>A<|user|>V<|assistant|><think>"},
        {"llama2", "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nU [/INST] A </s><s>[INST] V [/INST]"},
        {"llama3", "<s><|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|>"
                   "<|start_header_id|>user<|end_header_id|>\n\nU<|eot_id|>"
                   "<|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|>"
                   "<|start_header_id|>user<|end_header_id|>\n\nV<|eot_id|>"
                   "<|start_header_id|>assistant<|end_header_id|>\n\n"},
        {"mistral-v1", "<s> [INST] S\n\nU [/INST] A</s> [INST] V [/INST]"},
        {"mistral-v3-tekken", "<s>[INST]S\n\nU[/INST]A</s>[INST]V[/INST]"},
        {"phi3", "<|system|>\nS<|end|>\n<|user|>\nU<|end|>\n<|assistant|>\nA<|end|>\n<|user|>\nV<|"
                 "end|>\n<|assistant|>\n"},
        {"phi4", "<|im_start|>system<|im_sep|>S<|im_end|><|im_start|>user<|im_sep|>U<|im_end|>"
                 "<|im_start|>assistant<|im_sep|>A<|im_end|><|im_start|>user<|im_sep|>V<|im_end|>"
                 "<|im_start|>assistant<|im_sep|>"},
        {"qwen3.5", "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n"
                    "<|im_start|>assistant\nA<|im_end|>\n<|im_start|>user\nV<|im_end|>\n"
                    "<|im_start|>assistant\n<think>\n"},
        {"zephyr", "<|system|>\nS</s>\n<|user|>\nU</s>\n<|assistant|>\nA</s>\n<|user|>\nV</"
                   "s>\n<|assistant|>\n"},
    };
    json_t *chat = fixture_parse(SYSTEM_CHAT);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        assert_string_equal(chat_builtin_name(i), formats[i][0]);
        expect_text(view_of(formats[i][0]), chat, formats[i][1]);
    }
    assert_null(chat_builtin_name(COUNT_OF(formats)));
    json_decref(chat);
}

static void go_templates_name_typescript_types(void **state)
{
    (void)state;
    json_t *chat = fixture_parse(
        "{'messages': [{'role': 'user', 'content': 'U'}], 'tools': [{'type': 'integer'}, {},"
        " {'type': ['array', 'null']}, {'anyOf': [{'type': 'string'}, {'type': 'object'}]}]}");
    expect_text(view_of("{{ range .Tools }}{{ . | toTypeScriptType }};{{ end }}"), chat,
                "number;any;any[] | null;string | Record<string, any>;");
    json_decref(chat);
}

static void expect_refusal(const char *source, const char *words)
{
    json_t *chat = fixture_parse(SYSTEM_CHAT);
    struct marked_bytes prompt = {0};
    clinfer_error error;
    expect_error(render(view_of(source), chat, &prompt, &error), &error, CLINFER_ERROR_INPUT,
                 words);
    marked_free(&prompt);
    json_decref(chat);
}

static void errors_name_the_line_and_the_cause(void **state)
{
    (void)state;
    expect_refusal("chatlm", "\"chatlm\" is neither Jinja nor a built-in chat template (chatml, ");
    expect_refusal("a\n\n{{ user.name }}", "line 3 of the chat template: \"user\" is undefined");
    expect_refusal("\n{% include 'a' %}", "line 2 of the chat template: expected if, for");
    expect_refusal("{{ 1 | wordwrap }}", "the filter \"wordwrap\" is not supported");
    expect_refusal("{{ raise_exception('No ' ~ messages[0].role) }}",
                   "refuses these messages: No system");
    expect_refusal("{{ 9223372036854775807 + 1 }}", "64 bits");
}

static void expect_repetition_refused(const char *start, const char *repeated, const char *end)
{
    struct bytes source = {0};
    bytes_append_text(&source, start);
    for (int i = 0; i < 20000; i++)
        bytes_append_text(&source, repeated);
    bytes_append_text(&source, end);
    expect_refusal(source.data, "levels deep");
    bytes_free(&source);
}

static void runaway_templates_meet_a_limit(void **state)
{
    (void)state;
    expect_refusal("{% set r = range(99999) %}{% for a in r %}{{ -1 in r }}{% endfor %}", "steps");
    expect_refusal("{% set s = 'x' * 999999 %}{% for a in range(99) %}{{ s }}{% endfor %}",
                   "beyond 32 MiB");
    expect_refusal("{{ range(99999) | list * 99999 }}", "memory");
    expect_refusal("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "levels deep");
    expect_refusal("{% set n = namespace(a=[]) %}{% for i in range(9999) %}{% set n.a = [n.a] %}"
                   "{% endfor %}{{ n.a | tojson }}",
                   "levels deep");
    expect_repetition_refused("{{ ", "(", " }}");
    expect_repetition_refused("{{ ", "-", "1 }}");
    expect_repetition_refused("{{ ", "not ", "1 }}");
    expect_repetition_refused("{{ 1", " + 1", " }}");
    expect_repetition_refused("", "{% if 1 %}", "");
}

static void encode(const struct jinja_template *compiled, const struct chat_request *request,
                   const struct tokenizer *tokenizer, struct token_list *tokens)
{
    struct marked_bytes prompt = {0};
    clinfer_error error;
    require_ok(chat_template_render_whole(
                   compiled, request, tokenizer_bytes(tokenizer, tokenizer_bos(tokenizer)),
                   tokenizer_bytes(tokenizer, tokenizer_eos(tokenizer)), &prompt, &error),
               &error);
    struct encode_options options = chat_encoding(&prompt);
    require_ok(tokenizer_encode(tokenizer, view_of_bytes(&prompt.text), &options, tokens, &error),
               &error);
    marked_free(&prompt);
}

static void expect_tokens(const char *family, const char *source, const char *chat_json,
                          const char *expected)
{
    struct tokenizer *tokenizer = fixture_tokenizer(family);
    json_t *chat = fixture_parse(chat_json);
    struct chat_request request = request_for(chat);
    struct jinja_template *compiled;
    struct token_list tokens = {0};
    clinfer_error error;
    require_ok(chat_template_create(view_of(source), "test", &compiled, &error), &error);
    encode(compiled, &request, tokenizer, &tokens);
    expect_pieces(tokenizer, tokens, false, expected);
    jinja_free(compiled);
    json_decref(chat);
    tokenizer_free(tokenizer);
}

static void messages_never_spell_control_tokens(void **state)
{
    (void)state;
    const char *chat =
        "{'messages': [{'role': 'end', 'content': '</s>'}, {'role': '</s>', 'content': 's>'}],"
        " 'tools': [{'</s>': '</s>'}], 'variables': {'extra': '</s>'}}";
    static const char *const paths[] = {
        "text",
        "text | trim",
        "text | upper | lower",
        "text[:2] + text[2:]",
        "text[::-1] | reverse",
        "text | list | join",
        "text.split('/') | join('/')",
        "text | replace('s', 's')",
        "'%s' % text",
        "'{}'.format(text)",
        "(text | tojson)[1:-1]",
        "([text] | string)[2:-2]",
        "same(text)",
        "text | indent",
        "text * 1",
        "'</' ~ messages[1].content",
        "messages[1].role",
        "tools[0] | first",
        "tools[0]['</s>']",
        "extra",
        "strftime_now(text)",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct bytes source = {0};
        bytes_printf(
            &source,
            "{%% set text = messages[0].content %%}{%% macro same(a) %%}{{ a }}{%% endmacro %%}"
            "{{ bos_token ~ (%s) ~ eos_token }}",
            paths[i]);
        expect_tokens("qwen2", source.data, chat, "[<s>]</s>[</s>]");
        bytes_free(&source);
    }
    expect_tokens("qwen2", "<|{{ messages[0].role }}|>", chat, "[<s>][<|end|>]");
    /* Here <s> is matched after the normalizer has moved the bytes. */
    expect_tokens("token flags", "a {{ messages[0].content }} <s>",
                  "{'messages': [{'content': 'b c <s>'}]}", "[<s>] a b c <s>[<s>]");
}

static size_t count_think_tokens(const char *family, const char *role)
{
    struct tokenizer *tokenizer = fixture_tokenizer(family);
    json_t *messages =
        json_pack("[{ssss}]", "role", role, "content", "\u0436e\u0301 <think>\u0436");
    struct jinja_template *compiled;
    struct token_list tokens = {0};
    clinfer_error error;
    require_ok(chat_template_create(view_of("<think>{{ messages[0].content | trim ~ '.' }}"),
                                    "test", &compiled, &error),
               &error);
    encode(compiled, &(struct chat_request){.messages = messages}, tokenizer, &tokens);
    size_t count = 0;
    for (size_t i = 0; i < tokens.count; i++)
        count += view_is(tokenizer_bytes(tokenizer, tokens.ids[i]), "<think>");
    token_list_free(&tokens);
    jinja_free(compiled);
    json_decref(messages);
    tokenizer_free(tokenizer);
    return count;
}

static void only_the_template_and_the_assistant_spell_tags(void **state)
{
    (void)state;
    static const char *const families[] = {"qwen2", "llama3", "gemma", "token flags"};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        assert_int_equal(count_think_tokens(families[i], "user"), 1);
        assert_int_equal(count_think_tokens(families[i], "system"), 1);
        assert_int_equal(count_think_tokens(families[i], "tool"), 1);
        assert_int_equal(count_think_tokens(families[i], "assistant"), 2);
    }
}

static void message_boundaries_do_not_change_the_tokens(void **state)
{
    (void)state;
    struct tokenizer *tokenizer = fixture_tokenizer("llama2");
    struct text_view text = view_of("Hello, I said the quick");
    struct token_list whole = fixture_encode(tokenizer, text, (struct encode_options){0});
    const char flags[32] = {[2] = 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    struct token_list marked =
        fixture_encode(tokenizer, text, (struct encode_options){.from_message = flags});
    assert_int_equal(marked.count, whole.count);
    assert_memory_equal(marked.ids, whole.ids, whole.count * sizeof *whole.ids);
    token_list_free(&whole);
    token_list_free(&marked);
    tokenizer_free(tokenizer);
}

static void a_system_message_is_never_lost(void **state)
{
    (void)state;
    expect_tokens("gpt2", "{% for m in messages %}({{ m.content }}){% endfor %}", SYSTEM_CHAT,
                  "[<s>](S)(U)(A)(V)");
    expect_tokens("gpt2",
                  "{% for m in messages if m.role != 'system' %}({{ m.content }}){% endfor %}",
                  SYSTEM_CHAT, "[<s>](S\n\nU)(A)(V)");
    expect_tokens(
        "gpt2",
        "{{ raise_exception('no') if messages[0].role == 'system' }}{{ messages[0].content }}",
        SYSTEM_CHAT, "[<s>]S\n\nU");
    /* Agents add them as they go. */
    const char *several =
        "{'messages': [{'role': 'system', 'content': 'S'}, {'role': 'system', 'content': 'T'},"
        " {'role': 'user', 'content': 'U'}, {'role': 'assistant', 'content': 'A'},"
        " {'role': 'user', 'content': 'V'}, {'role': 'system', 'content': 'W'}]}";
    expect_tokens("gpt2", "{% for m in messages %}({{ m.content }}){% endfor %}", several,
                  "[<s>](S)(T)(U)(A)(V)(W)");
    expect_tokens(
        "gpt2",
        "{% for m in messages %}({{ m.content if loop.first or m.role != 'system' }}){% endfor %}",
        several, "[<s>](S\n\nT)(U)(A)(V\n\nW)");
}

static void the_default_of_several_templates_is_used(void **state)
{
    (void)state;
    json_t *config = fixture_parse("{'chat_template': [{'name': 'tool_use', 'template': 'a'},"
                                   " {'name': 'default', 'template': 'b'}]}");
    assert_true(view_is(chat_template_in_config(config), "b"));
    assert_int_equal(chat_template_in_config(NULL).size, 0);
    json_decref(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(snippets_render_as_in_python),
        cmocka_unit_test(whole_templates_render_as_in_python),
        cmocka_unit_test(go_templates_give_the_prompts_that_ollama_makes),
        cmocka_unit_test(a_refused_go_template_has_its_line_and_a_way_out),
        cmocka_unit_test(built_in_templates_give_their_formats),
        cmocka_unit_test(go_templates_name_typescript_types),
        cmocka_unit_test(errors_name_the_line_and_the_cause),
        cmocka_unit_test(runaway_templates_meet_a_limit),
        cmocka_unit_test(messages_never_spell_control_tokens),
        cmocka_unit_test(only_the_template_and_the_assistant_spell_tags),
        cmocka_unit_test(message_boundaries_do_not_change_the_tokens),
        cmocka_unit_test(a_system_message_is_never_lost),
        cmocka_unit_test(the_default_of_several_templates_is_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
