#include "cli/commands/doctor_report.h"

#include "cli/support/terminal.h"

#include <string.h>

#define LABEL_WIDTH 9
#define MIN_COLUMNS 60
#define MAX_COLUMNS 100

const char *doctor_severity_name(clinfer_severity severity)
{
    static const char *const names[] = {"ok", "info", "warning", "error"};
    return names[severity];
}

size_t doctor_count(const clinfer_diagnosis *diagnosis, clinfer_severity severity)
{
    size_t count = 0;
    const clinfer_finding *finding;
    for (size_t i = 0; (finding = clinfer_diagnosis_finding(diagnosis, i)); i++)
        count += finding->severity == severity;
    return count;
}

static size_t text_width(void)
{
    size_t columns = terminal_columns(stdout);
    columns = columns < MIN_COLUMNS ? MIN_COLUMNS : columns > MAX_COLUMNS ? MAX_COLUMNS : columns;
    return columns - LABEL_WIDTH;
}

/* How much of a line of prose goes in one row. */
static size_t prose_break(const char *text, size_t length, size_t width)
{
    if (length <= width)
        return length;
    for (size_t at = width; at > 0; at--)
        if (text[at] == ' ')
            return at;
    size_t at = width;
    while (at > 1 && ((unsigned char)text[at] & 0xc0) == 0x80)
        at--;
    return at;
}

/* The same for a command, which may break only between words, and never before its comment. */
static size_t command_break(const char *text, size_t length, size_t width)
{
    size_t best = 0;
    char quote = '\0';
    for (size_t at = 0; at < length && length > width; at++) {
        if (text[at] == '\\' && quote != '\'')
            at++;
        else if (text[at] == quote || (!quote && strchr("'\"", text[at])))
            quote = (char)(quote ? '\0' : text[at]);
        else if (!quote && strncmp(text + at, "  #", 3) == 0)
            break;
        else if (!quote && text[at] == ' ' && (!best || at + strlen(" \\") <= width))
            best = at;
    }
    return best ? best : length;
}

static void print_line(const char *text, size_t length)
{
    bool is_command = strncmp(text, "  ", 2) == 0;
    size_t indent = is_command ? 2 : 0;
    for (size_t at = indent; at < length;) {
        size_t room = text_width() - indent;
        size_t taken = (is_command ? command_break : prose_break)(text + at, length - at, room);
        printf("%*s", (int)indent, "");
        terminal_write(stdout, text + at, taken);
        at += taken + strspn(text + at + taken, " ");
        if (at < length)
            printf("%s\n%*s", is_command ? " \\" : "", LABEL_WIDTH, "");
        indent = is_command ? 4 : 0;
    }
    putchar('\n');
}

static void print_field(enum style style, const char *label, const char *text)
{
    for (; *text; text += *text == '\n', label = "") {
        terminal_style(stdout, style);
        printf("%-*s", LABEL_WIDTH, label);
        terminal_style(stdout, STYLE_PLAIN);
        print_line(text, strcspn(text, "\n"));
        text += strcspn(text, "\n");
    }
}

static void print_finding(const clinfer_finding *finding, bool in_full)
{
    static const enum style styles[] = {STYLE_GREEN, STYLE_DIM, STYLE_YELLOW, STYLE_RED};
    char title[1024];
    snprintf(title, sizeof title, "%.900s%s%s%s [%s]", finding->summary,
             *finding->decider ? " (" : "", *finding->decider ? finding->certainty : "",
             *finding->decider ? ")" : "", finding->id);
    print_field(styles[finding->severity], doctor_severity_name(finding->severity), title);
    if (!in_full)
        return;
    print_field(STYLE_DIM, "  seen", finding->evidence);
    if (finding->severity > CLINFER_SEVERITY_INFO)
        print_field(STYLE_DIM, "  effect", finding->consequence);
    snprintf(title, sizeof title, "  %s", finding->decider);
    print_field(STYLE_BOLD, "  check", *finding->decider ? title : "");
    print_field(STYLE_BOLD, "  fix", finding->fix);
}

static void print_verdict(const clinfer_diagnosis *diagnosis, bool verbose)
{
    size_t errors = doctor_count(diagnosis, CLINFER_SEVERITY_ERROR);
    size_t warnings = doctor_count(diagnosis, CLINFER_SEVERITY_WARNING);
    if (errors + warnings == 0)
        fputs("No problem found.", stdout);
    else
        printf("%zu error%s, %zu warning%s.", errors, errors == 1 ? "" : "s", warnings,
               warnings == 1 ? "" : "s");
    const clinfer_finding *first = clinfer_diagnosis_finding(diagnosis, 0);
    if (errors)
        printf(" Diagnosis: %s (%s).", first->id, first->certainty);
    bool has_more = !errors && !verbose && doctor_count(diagnosis, CLINFER_SEVERITY_INFO) > 0;
    puts(has_more ? " With -v, each info line is explained." : "");
}

void doctor_print_report(const clinfer_diagnosis *diagnosis, bool verbose)
{
    const clinfer_fact *fact;
    const char *topic = "";
    for (size_t i = 0; (fact = clinfer_diagnosis_fact(diagnosis, i)); i++) {
        print_field(STYLE_BOLD, strcmp(topic, fact->topic) == 0 ? "" : fact->topic, fact->text);
        topic = fact->topic;
    }
    const clinfer_finding *finding;
    bool needs_gap = *topic;
    for (size_t i = 0; (finding = clinfer_diagnosis_finding(diagnosis, i)); i++) {
        if (finding->severity == CLINFER_SEVERITY_OK)
            continue;
        fputs(needs_gap ? "\n" : "", stdout);
        needs_gap = verbose || finding->severity > CLINFER_SEVERITY_INFO;
        print_finding(finding, needs_gap);
    }
    putchar('\n');
    print_verdict(diagnosis, verbose);
}

json_t *doctor_json(const clinfer_diagnosis *diagnosis)
{
    json_t *facts = json_array(), *findings = json_array();
    const clinfer_fact *fact;
    for (size_t i = 0; (fact = clinfer_diagnosis_fact(diagnosis, i)); i++)
        json_append(&facts, json_pack("{s:s, s:s}", "topic", fact->topic, "text", fact->text));
    const clinfer_finding *item;
    for (size_t i = 0; (item = clinfer_diagnosis_finding(diagnosis, i)); i++)
        json_append(&findings, json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s}", "id", item->id,
                                         "severity", doctor_severity_name(item->severity),
                                         "summary", item->summary, "evidence", item->evidence,
                                         "consequence", item->consequence, "fix", item->fix,
                                         "certainty", item->certainty, "decider", item->decider));
    return json_pack("{s:o, s:o}", "findings", findings, "facts", facts);
}
