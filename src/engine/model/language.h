#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "util/fields.h"

/* Words of a command line that stand for something of each run's. */
#define WORD_PYTHON "{python}"
#define WORD_REPORT "{report}"
#define WORD_SCRIPT "{script}"

struct language {
	const char *name;
	const char *aliases[4];
	const char *extensions[5]; /* code sent as text is saved with the first */
	const char *command[10];   /* the run's own arguments follow */
	/* The same without the driver, if @command has one that can fail to start. */
	const char *plain_command[8];
	const char *context_command[4]; /* empty if it has no contexts */
	struct {
		const char *program;
		const char *package;
	} needs[2];
	/* A regular expression for code that asks where its own file is, or has a library ask
	 * (saved_script.h). */
	const char *self_reference;
	const char *says_42; /* a program to try it with */
	bool starts_warm;
	bool has_standby;
	bool needs_clean_text; /* its interpreter takes a byte order mark or a carriage return for code */
};

enum {
	LANGUAGE_MAX_COUNT = 8
};

extern const struct language languages[];
extern const unsigned language_count;

#define LANGUAGE_PYTHON (&languages[0])
#define LANGUAGE_BASH (&languages[3])

/* How a `command` is run. It is no language that a caller can name. */
extern const struct language shell_text;
extern const struct language plain_shell_text; /* in an image without bash */

/* Letter case is ignored. The error lists the languages. */
const struct language *language_named(const char *name, struct error *error);

/* By its extension, or NULL. */
const struct language *language_of_file(const char *path);

/* Reads a language's name into a `const struct language *`. */
field_reader read_language;
