/* Parsing a model's reply into steps to run and a verdict on the task. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "engine/model/language.h"

/* How the model is told to give a verdict. */
#define COMPLETED_FORM "[TASK_COMPLETED: what was done]"
#define FAILED_FORM "[TASK_FAILED: why]"

enum {
	REPLY_MAX_STEPS = 20
};

enum verdict {
	VERDICT_NONE,
	VERDICT_COMPLETED,
	VERDICT_FAILED
};

/* Why some of a reply cannot run, least severe first. A reply with a flaw cannot complete the task. */
enum flaw {
	FLAW_NONE,
	FLAW_UNRUNNABLE_BLOCK, /* in another language, or not closed; the reply's other blocks run */
	FLAW_TOO_MANY_STEPS,   /* none runs */
	FLAW_TRUNCATED         /* none runs */
};

struct step {
	const struct language *language;
	GBytes *code;
};

struct reply {
	struct step steps[REPLY_MAX_STEPS]; /* to run, in order */
	unsigned step_count;
	enum flaw flaw;
	enum verdict verdict; /* from the text outside blocks */
	char *summary;        /* that came with the verdict */
};

/* @text is UTF-8. @is_truncated says that the endpoint stopped the model before it had finished. */
struct reply reply_parse(const char *text, bool is_truncated);
void reply_clear(struct reply *reply);
#define cleanup_reply __attribute__((cleanup(reply_clear)))
