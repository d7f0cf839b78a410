/* From a request to the job that carries it out in a new process. */
#pragma once

#include "engine/box/launch.h"
#include "engine/model/request.h"

/* Owns what its launch points to. */
struct script {
	struct launch launch;
	const struct language *driver; /* the language whose driver will announce the code's start, or NULL */
	char *name;
	GBytes *text;
};

/* Leaves the launch's descriptors to the caller. @cwd must outlive @script. */
int script_prepare(struct script *script, const struct box_view *view, const struct run_request *request,
		   const char *cwd, struct error *error);
void script_clear(struct script *script);
#define cleanup_script cleanup_with(script_clear)

/* @code without its byte order mark, and with plain line ends if its first line was saved with CRLF. */
GBytes *script_clean_text(GBytes *code);

/* @code, cleaned if @language needs that. The caller releases it. */
GBytes *script_text(GBytes *code, const struct language *language);

/* Whether the sandbox already has a file that can be run for the request's @code, whose script_text is @text.
 */
bool script_runs_in_place(const struct run_request *request, const struct language *language, GBytes *text);

/* The file name to save the request's code under. The caller frees it. */
char *script_name(const struct run_request *request, const struct language *language);
