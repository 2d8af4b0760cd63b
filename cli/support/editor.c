#include "cli/support/editor.h"

#include "cli/support/report.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef HAVE_EDIT
#include <histedit.h>
#include <locale.h>
#include <wchar.h>
#endif

/* Longer than the gaps within a paste, and shorter than those between two keys. */
#define PASTE_MILLISECONDS 15

struct editor {
    const char *prompt;
    struct input *input;
#ifdef HAVE_EDIT
    EditLine *line; /* NULL unless on a terminal */
    History *history;
#endif
};

static enum line_result read_plainly(const struct editor *editor, struct bytes *line)
{
    if (isatty(STDIN_FILENO))
        fputs(editor->prompt, stderr);
    int status = input_read_line(editor->input, line);
    if (status)
        return status == INPUT_INTERRUPTED ? LINE_INTERRUPTED : LINE_FAILED;
    return line->data ? LINE_READ : LINE_END;
}

#ifdef HAVE_EDIT
enum {
    HISTORY_LINES = 1000,
};

/* Bracketed paste: the terminal marks where pasted text begins and ends. */
#define PASTE_MARKS_ON "\033[?2004h"
#define PASTE_MARKS_OFF "\033[?2004l"
#define PASTE_BEGIN L"\033[200~"
#define PASTE_END L"\033[201~"

/* Up to the closing mark nothing is a key, and CR, LF or a pair of them is a line break. */
static unsigned char insert_paste(EditLine *line, wint_t key)
{
    (void)key;
    wchar_t *text = NULL, next, pair = 0;
    size_t size = 0, capacity = 0, mark = wcslen(PASTE_END);
    bool fits = true, ended = false;
    while (!ended && el_wgetc(line, &next) == 1) {
        bool skips = next == pair || !next;
        pair = skips ? 0 : next == L'\r' ? L'\n' : next == L'\n' ? L'\r' : 0;
        if (skips)
            continue;
        if (!(fits = array_reserve(&text, &capacity, size + 1, sizeof *text)))
            break;
        text[size++] = pair ? L'\n' : next;
        ended = size >= mark && wmemcmp(text + size - mark, PASTE_END, mark) == 0;
    }
    if (ended && size > mark) {
        text[size - mark] = L'\0';
        fits = el_winsertstr(line, text) == 0;
    }
    free(text);
    return fits ? CC_REFRESH : CC_ERROR;
}

static void send_to_terminal(const char *request)
{
    if (terminal_is_capable(stderr))
        fputs(request, stderr);
}

static const char *current_prompt(EditLine *line)
{
    void *editor;
    el_get(line, EL_CLIENTDATA, &editor);
    return ((const struct editor *)editor)->prompt;
}

static void start_editing(struct editor *editor)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return;
    /* Models read UTF-8, and in the "C" locale libedit would drop all but ASCII. */
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "");
    editor->history = history_init();
    editor->line = editor->history ? el_init(PACKAGE_NAME, stdin, stderr, stderr) : NULL;
    if (!editor->line)
        return;
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);
    history(editor->history, &event, H_SETUNIQUE, 1);
    el_set(editor->line, EL_CLIENTDATA, editor);
    el_set(editor->line, EL_PROMPT, current_prompt);
    el_set(editor->line, EL_EDITOR, "emacs");
    el_set(editor->line, EL_SIGNAL, 1);
    el_set(editor->line, EL_HIST, history, editor->history);
    el_source(editor->line, NULL);
    el_wset(editor->line, EL_ADDFN, L"paste", L"Insert pasted text", insert_paste);
    el_wset(editor->line, EL_BIND, PASTE_BEGIN, L"paste", NULL);
    send_to_terminal(PASTE_MARKS_ON);
}

static enum line_result after_no_line(bool ended)
{
    if (ended)
        return LINE_END;
    if (errno == EINTR)
        return LINE_INTERRUPTED;
    report_failure(EXIT_FAILED, "standard input", "%s", strerror(errno));
    return LINE_FAILED;
}

static enum line_result read_line(struct editor *editor, struct bytes *line)
{
    if (!editor->line)
        return read_plainly(editor, line);
    int length;
    const char *typed = el_gets(editor->line, &length);
    if (!typed)
        return after_no_line(length == 0);
    HistEvent event;
    if (*typed != '\n')
        history(editor->history, &event, H_ENTER, typed);
    return input_read_typed("the line", typed, INPUT_PROMPT, line) ? LINE_FAILED : LINE_READ;
}

static void stop_editing(struct editor *editor)
{
    if (editor->line) {
        send_to_terminal(PASTE_MARKS_OFF);
        el_end(editor->line);
    }
    if (editor->history)
        history_end(editor->history);
}
#else
#define start_editing(editor) (void)(editor)
#define read_line read_plainly
#define stop_editing(editor) (void)(editor)
#endif

int editor_create(struct editor **editor)
{
    *editor = calloc(1, sizeof **editor);
    if (!*editor)
        return report_no_memory();
    start_editing(*editor);
    return input_open_lines(&(*editor)->input);
}

void editor_free(struct editor *editor)
{
    if (!editor)
        return;
    stop_editing(editor);
    input_close(editor->input);
    free(editor);
}

enum line_result editor_read(struct editor *editor, const char *prompt, struct bytes *line)
{
    *line = (struct bytes){0};
    editor->prompt = prompt;
    enum line_result result = read_line(editor, line);
    if (result != LINE_READ && isatty(STDIN_FILENO))
        fputc('\n', stderr);
    return result;
}

bool editor_is_pasting(void)
{
    struct pollfd more = {.fd = STDIN_FILENO, .events = POLLIN};
    return isatty(STDIN_FILENO) && poll(&more, 1, PASTE_MILLISECONDS) > 0;
}
