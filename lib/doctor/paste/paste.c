#include "doctor/paste/paste.h"

#include "doctor/paste/readers.h"

#include <stdlib.h>
#include <string.h>

/* Without the marks of quotations and code. */
static char *unquoted(char *line)
{
    line += strspn(line, "> `");
    if (ascii_strncasecmp(line, "[code]", strlen("[code]")) == 0)
        line += strlen("[code]");
    for (size_t length = strlen(line); length && strchr("` ", line[length - 1]);)
        line[--length] = '\0';
    return line;
}

static void spell_words(const char *text, char *words)
{
    size_t length = 0;
    words[length++] = ' ';
    for (; *text; text++) {
        bool apostrophe = *text == '\'' && words[length - 1] != ' ' && ascii_is_letter(text[1]);
        bool blank = !apostrophe && strchr(" `'\"*,()[]|", *text);
        if (!blank || words[length - 1] != ' ')
            words[length++] = (char)(blank ? ' ' : ascii_lower(*text));
    }
    if (words[length - 1] != ' ')
        words[length++] = ' ';
    words[length] = '\0';
    /* Leela Zero and Level Zero count nothing. */
    for (char *at = words; (at = strstr(at, " zero ")); at++)
        if (at - words >= 5 && (text_starts(at - 5, "leela") || text_starts(at - 5, "level")))
            *at = '-';
}

/* What follows a shell's prompt, or NULL. A lone # also starts a heading. */
static const char *after_prompt(const char *text)
{
    const char *sign = strpbrk(text, "$#%");
    if (!sign || sign - text > 80 || sign[1] != ' ')
        return NULL;
    bool has_host = memchr(text, '@', (size_t)(sign - text));
    bool is_prompt = sign == text ? *sign != '#' || sign[2] == ascii_lower(sign[2])
                                  : has_host || (*sign == '$' && strchr("])~", sign[-1]));
    return is_prompt ? sign + 2 : NULL;
}

/* Programs' stock advice and forms' check lists name drivers that nobody has. */
static bool is_boilerplate(const struct line *line)
{
    return text_matches(line->words,
                        "require this driver|require this runtime|you are probably missing") ||
           (*line->text == '"' && strstr(line->text, " or later)")) ||
           text_starts(line->text, "- [ ]") ||
           text_starts(line->text, "- Install a conda package") ||
           text_starts(line->text, "- Make your system-wide");
}

static void read_lines(struct paste *paste, const char *text)
{
    char raw[LINE_BYTES], words[LINE_BYTES + 2], command[LINE_BYTES + 8] = "";
    struct noted noted = {0};
    const char *start = text;
    for (size_t number = 1; text_next_line(&text, raw, sizeof raw); number++, start = text) {
        if (text_starts(raw, "```"))
            command[0] = '\0';
        struct line line = {unquoted(raw), words, command, .is_indented = strchr(" \t", *start)};
        if (!*line.text)
            continue;
        spell_words(line.text, words);
        if (is_boilerplate(&line))
            continue;
        const char *typed = after_prompt(line.text);
        if (!typed && text_matches(line.text, "clinfo&!: |. ") &&
            (text_starts(line.text, "sudo ") || text_starts(line.text, "clinfo")))
            typed = line.text;
        if (typed) {
            bool by_root = typed > line.text && typed[-2] == '#' && strstr(line.text, "root@");
            text_store(command, sizeof " sudo", by_root ? " sudo" : "");
            spell_words(typed, command + strlen(command));
            line.is_command = true;
        }
        snapshot_note_line(paste->snapshot, &noted, line.text, number);
        gpus_compare_board(paste, &line);
        /* AMD's clinfo aborts on this exception when there is no platform. */
        if (strstr(line.text, "what():") && strstr(line.text, "clGetPlatformIDs"))
            paste->snapshot->clues[CLUE_NO_PLATFORM] = true;
        if (clinfo_read_line(paste, &line))
            continue;
        tools_read_line(paste, &line);
        gpus_read_line(paste, &line);
        system_read_line(paste, &line);
        clues_read_line(paste, &line);
    }
}

clinfer_status paste_read(const char *name, const char *text, struct snapshot *snapshot,
                          clinfer_error *error)
{
    struct paste *paste = calloc(1, sizeof *paste);
    if (!paste)
        return FAIL_MEMORY(error, name);
    paste->snapshot = snapshot;
    snapshot->source = SOURCE_TEXT;
    read_lines(paste, text);
    clinfo_finish(paste);
    tools_finish(paste);
    listings_finish(paste);
    gpus_finish(paste);
    system_finish(paste);
    clues_finish(paste);
    bool too_many = paste->too_many;
    free(paste);
    if (too_many)
        return FAIL(error, CLINFER_ERROR_INPUT, name, "more than %d platforms or %d devices",
                    MAX_PLATFORMS, MAX_DEVICES);
    return CLINFER_OK;
}

bool paste_is_relevant(const struct snapshot *snapshot)
{
    const bool *clues = snapshot->clues;
    return snapshot->source != SOURCE_TEXT || snapshot->platform_count || snapshot->log_count ||
           snapshot->gpu_count || snapshot->icd_count || clues[CLUE_NO_PLATFORM] ||
           clues[CLUE_NO_GPU] || clues[CLUE_CRASHES] || clues[CLUE_HANGS] || snapshot->node_count ||
           (clues[CLUE_COMPLAINT] &&
            (clues[CLUE_ON_TOPIC] || main_vendor(snapshot) || clues[CLUE_HAS_MESA] ||
             clues[CLUE_HAS_POCL] || clues[CLUE_CLBLAST] || clues[CLUE_CONDA] ||
             snapshot->program.name[0])) ||
           clues[CLUE_LISTED_TWICE] || clues[CLUE_WRONG_DEVICE];
}

void paste_read_messages(const char *text, struct snapshot *snapshot)
{
    char line[LINE_BYTES];
    struct noted noted = {0};
    for (size_t number = 1; text_next_line(&text, line, sizeof line); number++)
        snapshot_note_line(snapshot, &noted, line, number);
}
