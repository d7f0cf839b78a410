/* Reading what a model wrote. */
#pragma once

#include <glib.h>

#include "engine/language.h"

/* How the model is told to give a verdict. */
#define COMPLETED_FORM "[TASK_COMPLETED: what was done]"
#define FAILED_FORM "[TASK_FAILED: why]"

enum verdict {
	VERDICT_NONE,
	VERDICT_COMPLETED,
	VERDICT_FAILED
};

struct reply {
	const struct language *language; /* of the step to run; NULL, like @code, if there is none */
	GString *code;
	enum verdict verdict; /* from the text outside blocks */
	char *summary;        /* that came with the verdict */
};

struct reply reply_parse(const char *text);
void reply_clear(struct reply *reply);
#define cleanup_reply __attribute__((cleanup(reply_clear)))
