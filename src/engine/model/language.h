/* The table of languages: how each is named, what it needs installed, and the commands that run it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "util/fields.h"

/* Placeholders in a command, for the box's Python, the file that a driver reports to, and the code's file. */
#define WORD_PYTHON "{python}"
#define WORD_REPORT "{report}"
#define WORD_SCRIPT "{script}"

struct language {
	const char *name;
	const char *aliases[4];
	const char *extensions[5]; /* code sent as text is saved with the first */
	const char *command[10];   /* the run's own arguments follow */
	/* Runs the script without its driver. Empty unless @command has a driver that can fail to start. */
	const char *plain_command[8];
	const char *context_command[4]; /* empty if it has no contexts */
	struct {
		const char *program;
		const char *package;
	} needs[2];
	/*
	 * A regular expression for code that depends on its own file's location (engine/run/saved_script.h).
	 */
	const char *self_reference;
	const char *test_program; /* the code that is run by `sandlot doctor` */
	/* Whether a run can be forked from the warm parent. */
	bool starts_warm;
	/* Whether a context keeps a forked copy of itself, to take over after a crash. */
	bool has_standby;
	bool needs_clean_text; /* its interpreter mistakes a byte order mark or a CR for code */
};

enum {
	LANGUAGE_MAX_COUNT = 8
};

extern const struct language languages[];
extern const unsigned language_count;

#define LANGUAGE_PYTHON (&languages[0])
#define LANGUAGE_BASH (&languages[3])

/* How a request's `command` is run. A caller cannot name these as languages. */
extern const struct language shell_text;
extern const struct language plain_shell_text; /* in an image without bash */

/* Letter case is ignored. The error lists the languages. */
const struct language *language_named(const char *name, struct error *error);

/* By its extension, or NULL. */
const struct language *language_of_file(const char *path);

/* Reads a language's name into a `const struct language *`. */
field_reader read_language;
