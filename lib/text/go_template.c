/* The template becomes a macro, with each of its variables and dots a numbered member of one
 * namespace, since Go assigns to outer variables and Jinja's loops do not. */
#include "text/go_template.h"

#include "base/arena.h"
#include "base/latch.h"
#include "base/sizes.h"
#include "base/text.h"

#define MAX_NESTING 32
#define MAX_VARIABLES 256
#define MAX_ARGUMENTS 32
#define MAX_SOURCE_BYTES (256 * KIB)
#define BLANKS " \t\r\n"

static const char prologue[] =
    "{% macro show(x) %}{{ x if x is string else '' if x is undefined or x is none"
    " else x | tojson(separators=(',', ':')) }}{% endmacro %}"
    "{% macro typescript(p) %}{% for one in p.anyOf or [] %}"
    "{{ ' | ' if not loop.first }}{{ typescript(one) }}{% else %}"
    "{% for t in ([p.type] if p.type is string else p.type or ['']) %}{{ ' | ' if not loop.first }}"
    "{{ t if t in ('string', 'number', 'boolean', 'null') else {'integer': 'number',"
    " 'array': 'any[]', 'object': 'Record<string, any>'}.get(t, 'any') }}"
    "{% endfor %}{% endfor %}{% endmacro %}"
    "{% macro turn(system, prompt, response, last) %}"
    "{% set v = namespace(n0={'system': system, 'prompt': prompt, 'response': response,"
    " 'messages': messages, 'tools': tools, 'think': enable_thinking | default(false),"
    " 'is_think_set': enable_thinking is defined, 'think_level': reasoning_effort | default('')})"
    " %}";

static const char whole_chat[] =
    "{% endmacro %}{{ turn(messages | selectattr('role', 'eq', 'system')"
    " | map(attribute='content') | join('\\n\\n'), '', '', false) }}";

/* A template that does not read .Messages renders one exchange, and the last only up to its
 * .Response. */
static const char each_exchange[] =
    "{% endmacro %}{% set t = namespace(system='', user='', assistant='') %}"
    "{% for m in messages if m.role in ('system', 'user', 'assistant') %}"
    "{% if m.role != 'assistant' and t.assistant or m.role == 'system' and t.user %}"
    "{{ turn(t.system, t.user, t.assistant, false) }}"
    "{% set t.system = '' %}{% set t.user = '' %}{% set t.assistant = '' %}{% endif %}"
    "{% set text = (t[m.role] ~ '\\n\\n' if t[m.role]) ~ m.content %}"
    "{% if m.role == 'system' %}{% set t.system = text %}"
    "{% elif m.role == 'user' %}{% set t.user = text %}"
    "{% else %}{% set t.assistant = text %}{% endif %}"
    "{% endfor %}{{ turn(t.system, t.user, t.assistant, true) }}";

/* What stands before the first argument, the second and each later one, and after the last. */
static const struct function {
    const char *name;
    size_t least, most;
    const char *first, *second, *later, *end;
} functions[] = {
    {"and", 1, MAX_ARGUMENTS, "", " and ", " and ", ""},
    {"or", 1, MAX_ARGUMENTS, "", " or ", " or ", ""},
    {"not", 1, 1, "not ", "", "", ""},
    {"eq", 2, MAX_ARGUMENTS, "", " in [", ", ", "]"},
    {"ne", 2, 2, "", " != ", "", ""},
    {"lt", 2, 2, "", " < ", "", ""},
    {"le", 2, 2, "", " <= ", "", ""},
    {"gt", 2, 2, "", " > ", "", ""},
    {"ge", 2, 2, "", " >= ", "", ""},
    {"len", 1, 1, "(", "", "", " or '') | length"},
    {"index", 2, MAX_ARGUMENTS, "", "[", "][", "]"},
    {"slice", 2, 2, "", "[", "", ":]"},
    {"slice", 3, 3, "", "[", ":", "]"},
    {"print", 1, MAX_ARGUMENTS, "show(", ") ~ show(", ") ~ show(", ")"},
    {"printf", 2, MAX_ARGUMENTS, "", " | replace('%v', '%s') | format(", ", ", ")"},
    {"json", 1, 1, "", "", "", " | tojson(separators=(',', ':'))"},
    {"toTypeScriptType", 1, 1, "typescript(", "", "", ")"},
    {"currentDate", 0, 0, "", "", "", "strftime_now('%Y-%m-%d')"},
};

struct variable {
    struct text_view name; /* with its $, or a dot */
    size_t number;
};

struct translation {
    const char *source, *at, *origin;
    struct bytes *out;
    struct arena arena;
    clinfer_error error;
    struct variable variables[MAX_VARIABLES];
    size_t variable_count, numbers, depth;
    bool reads_messages, reads_response, is_past_response;
};

static void refuse(struct translation *go, const char *what, struct text_view word)
{
    size_t line = 1;
    for (const char *at = go->source; at < go->at; at++)
        line += *at == '\n';
    if (latched(&go->error))
        return;
    error_set(&go->error, CLINFER_ERROR_INPUT, go->origin, "Go template, line %zu: %s%.*s", line,
              what, VIEW_FORMAT(word));
    error_hint(&go->error, "name a built-in template with --chat-template, or a Jinja one with "
                           "--chat-template-file");
    go->at += strlen(go->at);
}

static const char *checked(struct translation *go, const char *text)
{
    if (!text)
        LATCH_MEMORY(&go->error, go->origin);
    return text && !latched(&go->error) ? text : "";
}

#define TEXT(go, ...) checked(go, arena_printf(&(go)->arena, __VA_ARGS__))

static const char *keep(struct translation *go, struct bytes *text)
{
    const char *kept = text->failed ? NULL : TEXT(go, "%s", view_of_bytes(text).data);
    bytes_free(text);
    return checked(go, kept);
}

static bool take(struct translation *go, const char *mark)
{
    go->at += strspn(go->at, BLANKS);
    bool found = text_starts(go->at, mark);
    go->at += found ? strlen(mark) : 0;
    return found;
}

static struct text_view word_at(const char *at)
{
    size_t size = *at == '$';
    while (ascii_is_letter(at[size]) || ascii_is_digit(at[size]) || at[size] == '_')
        size++;
    return (struct text_view){at, size};
}

static bool take_word(struct translation *go, const char *word)
{
    return take(go, "") && view_is(word_at(go->at), word) && take(go, word);
}

static size_t declare(struct translation *go, struct text_view name)
{
    if (go->variable_count == MAX_VARIABLES)
        refuse(go, "too many variables at ", name);
    else
        go->variables[go->variable_count++] = (struct variable){name, ++go->numbers};
    return go->numbers;
}

static size_t number_of(struct translation *go, struct text_view name)
{
    for (size_t i = go->variable_count; i-- > 0;) {
        if (view_equal(go->variables[i].name, name))
            return go->variables[i].number;
    }
    if (name.size > 1)
        refuse(go, "undefined variable ", name);
    return 0;
}

static const char *quoted(struct translation *go, struct text_view text)
{
    struct bytes literal = {0};
    bytes_append_text(&literal, "'");
    for (size_t i = 0; i < text.size; i++) {
        if (strchr("'\\\r\n", text.data[i]))
            bytes_printf(&literal, "\\x%02x", text.data[i]);
        else
            bytes_append(&literal, text.data + i, 1);
    }
    bytes_append_text(&literal, "'");
    return keep(go, &literal);
}

/* Jinja has the escapes that Go's quotes have. */
static const char *read_string(struct translation *go)
{
    const char *start = go->at++;
    while (*go->at && *go->at != *start)
        go->at += *start == '"' && go->at[0] == '\\' && go->at[1] ? 2 : 1;
    if (!*go->at) {
        refuse(go, "a string does not end", view_of(""));
        return "";
    }
    size_t size = (size_t)(++go->at - start);
    return *start == '"' ? TEXT(go, "%.*s", (int)size, start)
                         : quoted(go, (struct text_view){start + 1, size - 2});
}

/* .ToolCalls is ['tool_calls']. */
static void append_field(struct translation *go, struct text_view field, struct bytes *value)
{
    go->reads_messages |= view_is(field, "Messages");
    go->reads_response |= view_is(field, "Response");
    field = view_is(field, "Thinking")   ? view_of("ReasoningContent")
            : view_is(field, "ToolName") ? view_of("Name")
                                         : field;
    bytes_append_text(value, "['");
    for (size_t i = 0; i < field.size; i++) {
        char lower = ascii_lower(field.data[i]);
        bool starts_word =
            i > 0 && lower != field.data[i] && ascii_lower(field.data[i - 1]) == field.data[i - 1];
        bytes_printf(value, "%s%c", starts_word ? "_" : "", lower);
    }
    bytes_append_text(value, "']");
}

static bool ends_command(struct translation *go)
{
    take(go, "");
    return !*go->at || strchr("|)}", *go->at) || text_starts(go->at, "-}}") || latched(&go->error);
}

static const char *call(struct translation *go, struct text_view name, const char **arguments,
                        size_t count)
{
    for (const struct function *f = functions; f < functions + COUNT_OF(functions); f++) {
        if (!view_is(name, f->name) || count < f->least || count > f->most)
            continue;
        struct bytes text = {0};
        for (size_t i = 0; i < count; i++)
            bytes_printf(&text, "%s%s",
                         i == 0   ? f->first
                         : i == 1 ? f->second
                                  : f->later,
                         arguments[i]);
        return TEXT(go, "(%s%s)", count ? keep(go, &text) : "", f->end);
    }
    refuse(go, "unsupported use of ", name.size ? name : view_of(go->at));
    return "";
}

static const char *read_pipeline(struct translation *go);

static const char *read_operand(struct translation *go)
{
    struct text_view word = word_at(go->at + (*go->at == '-'));
    if (*go->at == '"' || *go->at == '`')
        return read_string(go);
    if (ascii_is_digit(*word.data) || view_is(word, "true") || view_is(word, "false")) {
        const char *start = go->at;
        go->at = word.data + word.size;
        return TEXT(go, "(%.*s)", (int)(go->at - start), start);
    }
    if (take_word(go, "nil"))
        return "none";
    struct bytes value = {0};
    if (take(go, "(")) {
        bytes_append_text(&value, read_pipeline(go));
        if (!take(go, ")"))
            refuse(go, "expected ) at ", view_of(go->at));
    } else if (*go->at == '$' || *go->at == '.') {
        go->at += word.size;
        bytes_printf(&value, "v.n%zu", number_of(go, word.size ? word : view_of(".")));
    } else {
        go->at += word.size;
        return call(go, word, NULL, 0);
    }
    while (*go->at == '.') {
        struct text_view field = word_at(++go->at);
        go->at += field.size;
        if (field.size)
            append_field(go, field, &value);
    }
    return keep(go, &value);
}

/* `piped` is the last argument, or NULL. */
static const char *read_command(struct translation *go, const char *piped)
{
    take(go, "");
    struct text_view name = word_at(go->at);
    if (!piped && (!ascii_is_letter(*go->at) || view_is(name, "true") || view_is(name, "false")))
        return read_operand(go);
    go->at += name.size;
    const char *arguments[MAX_ARGUMENTS + 2];
    size_t count = 0;
    while (count <= MAX_ARGUMENTS && !ends_command(go))
        arguments[count++] = read_operand(go);
    if (piped)
        arguments[count++] = piped;
    return call(go, name, arguments, count);
}

static bool descend(struct translation *go)
{
    if (++go->depth > MAX_NESTING)
        refuse(go, "it is nested too deeply", view_of(""));
    return !latched(&go->error);
}

static const char *read_pipeline(struct translation *go)
{
    size_t depth = go->depth;
    const char *value = NULL;
    do
        value = descend(go) ? read_command(go, value) : "";
    while (take(go, "|"));
    go->depth = depth;
    return value;
}

/* Reads "$a :=" or "$a, $b :=" if that comes next, and returns the number of names. */
static size_t read_names(struct translation *go, const char *sign, struct text_view names[2])
{
    const char *start = go->at;
    for (size_t count = 0; count < 2 && take(go, "") && *go->at == '$';) {
        names[count] = word_at(go->at);
        go->at += names[count++].size;
        if (take(go, sign))
            return count;
        if (!take(go, ","))
            break;
    }
    go->at = start;
    return 0;
}

static const char *assign(struct translation *go, size_t number, const char *value)
{
    bytes_printf(go->out, "{%% set v.n%zu = %s %%}", number, value);
    return TEXT(go, "v.n%zu", number);
}

static void end_action(struct translation *go)
{
    if (take(go, "-}}"))
        take(go, "");
    else if (!take(go, "}}"))
        refuse(go, "expected }} at ", view_of(go->at));
}

static void output(struct translation *go, const char *value)
{
    bytes_printf(go->out, "{{ %s%s }}", value, go->is_past_response ? " if not last" : "");
}

static void translate_action(struct translation *go)
{
    struct text_view names[2];
    if (take(go, "/*")) {
        const char *end = strstr(go->at, "*/");
        go->at = end ? end + 2 : go->at;
    } else if (take_word(go, "break")) {
        bytes_append_text(go->out, "{% break %}");
    } else if (take_word(go, "continue")) {
        bytes_append_text(go->out, "{% continue %}");
    } else if (read_names(go, ":=", names)) {
        const char *value = read_pipeline(go);
        assign(go, declare(go, names[0]), value);
    } else if (read_names(go, "=", names)) {
        const char *value = read_pipeline(go);
        assign(go, number_of(go, names[0]), value);
    } else {
        go->reads_response = false;
        output(go, TEXT(go, "show(%s)", read_pipeline(go)));
        go->is_past_response |= go->reads_response;
    }
    end_action(go);
}

enum ending {
    ENDS_SOURCE,
    ENDS_BLOCK,
    ENDS_BRANCH
};

static enum ending translate_list(struct translation *go);
static bool translate_block(struct translation *go);

/* Go takes a map's members in the order of their keys. */
static void open_range(struct translation *go, const char *items, const struct text_view *names,
                       size_t count)
{
    items = assign(go, ++go->numbers, items);
    bytes_printf(go->out,
                 "{%% for key in (%s | list | sort(case_sensitive=true) if %s is mapping"
                 " else range((%s or '') | length)) %%}",
                 items, items, items);
    const char *item = assign(go, declare(go, view_of(".")), TEXT(go, "%s[key]", items));
    for (size_t i = 0; i < count; i++)
        assign(go, declare(go, names[i]), i + 1 < count ? "key" : item);
}

/* After "else". In "else if", the inner block's end is the outer's too. */
static enum ending translate_else(struct translation *go)
{
    bytes_append_text(go->out, "{% else %}");
    if (translate_block(go))
        return ENDS_BLOCK;
    end_action(go);
    return translate_list(go);
}

/* An if, with or range up to its end. False if none comes next. */
static bool translate_block(struct translation *go)
{
    bool is_range = take_word(go, "range"), is_with = !is_range && take_word(go, "with");
    if (!is_range && !is_with && !take_word(go, "if"))
        return false;
    if (!descend(go))
        return true;
    struct text_view names[2];
    size_t outer = go->variable_count, count = read_names(go, ":=", names);
    const char *value = read_pipeline(go);
    end_action(go);
    if (!is_range && count)
        value = assign(go, declare(go, names[0]), value);
    size_t shared = go->variable_count;
    if (is_range)
        open_range(go, value, names, count);
    else
        bytes_printf(go->out, "{%% if %s %%}",
                     is_with ? assign(go, declare(go, view_of(".")), value) : value);
    enum ending ending = translate_list(go);
    go->variable_count = shared;
    if ((ending == ENDS_BRANCH ? translate_else(go) : ending) != ENDS_BLOCK)
        refuse(go, "expected {{ end }}", view_of(""));
    bytes_append_text(go->out, is_range ? "{% endfor %}" : "{% endif %}");
    go->variable_count = outer;
    go->depth--;
    return true;
}

static bool trims_before(const char *action)
{
    return action[2] == '-' && action[3] && strchr(BLANKS, action[3]);
}

static enum ending translate_list(struct translation *go)
{
    while (*go->at && !latched(&go->error)) {
        const char *action = strstr(go->at, "{{");
        struct text_view text = {go->at, action ? (size_t)(action - go->at) : strlen(go->at)};
        go->at += text.size + (!action ? 0 : trims_before(action) ? 3 : 2);
        while (action && trims_before(action) && text.size &&
               strchr(BLANKS, text.data[text.size - 1]))
            text.size--;
        if (text.size)
            output(go, quoted(go, text));
        if (!action)
            break;
        if (take_word(go, "else"))
            return ENDS_BRANCH;
        if (take_word(go, "end")) {
            end_action(go);
            return ENDS_BLOCK;
        }
        if (!translate_block(go))
            translate_action(go);
    }
    return ENDS_SOURCE;
}

bool is_go_template(struct text_view source)
{
    static const char *const starts[] = {".",      "$",       "if ",   "range ", "with ",
                                         "print ", "printf ", "json ", "/*"};
    for (size_t at = 0; (at = view_find(source, at, view_of("{{"))) < source.size;) {
        for (at += 2; at < source.size && strchr("-" BLANKS, source.data[at]);)
            at++;
        for (size_t i = 0; i < COUNT_OF(starts); i++) {
            if (view_starts_with(view_slice(source, at, source.size), view_of(starts[i])))
                return true;
        }
    }
    return false;
}

clinfer_status go_template_translate(struct text_view source, const char *origin,
                                     struct bytes *jinja, clinfer_error *error)
{
    if (source.size > MAX_SOURCE_BYTES || memchr(source.data, 0, source.size))
        return FAIL(error, CLINFER_ERROR_INPUT, origin,
                    "a Go template must be text of at most %zu KiB", MAX_SOURCE_BYTES / KIB);
    struct translation go = {.origin = origin, .out = jinja};
    struct bytes plain = {0};
    for (size_t i = text_bom_size(source.data, source.size); i < source.size; i++) {
        if (!view_starts_with(view_slice(source, i, source.size), view_of("\r\n")))
            bytes_append(&plain, source.data + i, 1);
    }
    go.source = go.at = keep(&go, &plain);
    bytes_append_text(jinja, prologue);
    if (translate_list(&go) != ENDS_SOURCE)
        refuse(&go, "an end or else belongs to nothing", view_of(""));
    if (!go.is_past_response)
        output(&go, "response");
    bytes_append_text(jinja, go.reads_messages ? whole_chat : each_exchange);
    checked(&go, jinja->failed ? NULL : "");
    arena_free(&go.arena);
    return latch_report(&go.error, error);
}
