/* A reply, as it streams, to its reasoning, its content and its tool calls. The result does not
 * depend on how the text is cut. */
#pragma once

#include "text/turn/begun.h"
#include "text/turn/code_spans.h"

enum reply_place {
    PLACE_START,  /* where reasoning may open */
    PLACE_HEADER, /* of one of harmony's messages */
    PLACE_REASONING,
    PLACE_CONTENT,
    PLACE_CALLS, /* from the first trigger on, the text is held until the end */
};

/* What the prompt has settled. */
struct reply_rules {
    const struct call_syntax *calls;
    const struct reasoning_syntax *reasoning;
    json_t *tools;        /* as for calls_read; without any, nothing is a call */
    bool one_call;        /* later ones are dropped */
    bool exact;           /* as for calls_read */
    bool lazy;            /* it is so only from where a grammar knew a call to start */
    bool gate_is_control; /* reply_gate is a control token of this model */
    enum reply_place start;
    bool may_reason; /* by the look of the template, though the prompt has not opened it */
    bool continues;  /* a text, so its first blanks count */
};

struct reply {
    const struct reply_rules *rules;
    enum reply_place place;
    struct bytes held;      /* what may be the start of a marker */
    struct bytes ordinary;  /* for each of those bytes, whether an ordinary token gave it */
    struct code_spans code; /* of the content */
    struct bytes blanks;    /* which are dropped if a marker follows */
    bool after_marker;      /* so blanks are dropped too */
    struct bytes reasoning, content;
    struct call_list calls;
    struct begun_calls begun;
    size_t previewed; /* of the held text */
};

/* The marker that leads from text to calls. */
const char *reply_gate(const struct reply_rules *rules);

struct reply reply_start(const struct reply_rules *rules);
/* Whether the spelling of this control token is to be added now. Others are never shown. */
bool reply_wants_control(const struct reply *reply, struct text_view spelling);
/* False when out of memory. What is no whole call by the `last` text is content. */
bool reply_add(struct reply *reply, struct text_view text, bool last);
/* The same for text that is known to come from no control token, and is not the last. */
bool reply_add_ordinary(struct reply *reply, struct text_view text);
void reply_release(struct reply *reply);
