/* Hints read what the code printed, so they may be fooled. They advise; they never decide an outcome. */
#include "engine/run/hints.h"

#include <string.h>

#include "base/layout.h"
#include "engine/box/network.h"
#include "engine/model/packages.h"
#include "engine/run/expect.h"

static char *size_text(uint64_t bytes)
{
	return g_strdup_printf("%.10g MiB", (double)bytes / (1 << 20));
}

/* A sentence on what happened, and what the run's caller can do about it. */
printf_like(3) static char *with_remedy(const struct run *run, struct remedy remedy, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *sentence = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return remedy_append(sentence, &remedy, run->request->door);
}

static bool has_writable_volume(const struct sandbox_spec *spec)
{
	for (size_t i = 0; i < json_array_size(spec->volumes); i++)
		if (!json_is_true(json_object_get(json_array_get(spec->volumes, i), "read_only")))
			return true;
	return false;
}

static char *limit_hint(const struct run *run, enum limit limit)
{
	const struct limits *limits = &run->view->spec->limits;
	g_autofree char *memory = size_text(limits->memory_bytes);
	g_autofree char *disk = size_text(limits->disk_bytes);
	switch (limit) {
	case LIMIT_TIME:
		return with_remedy(run, (struct remedy){ REMEDY_MORE_TIME },
				   "The run was stopped at its time limit of %.10g s.",
				   (double)run_request_timeout_ms(run->request) / 1000);
	case LIMIT_MEMORY:
		return with_remedy(run, (struct remedy){ REMEDY_MORE_MEMORY },
				   "The sandbox ran out of its memory limit of %s.", memory);
	case LIMIT_DISK:
		return with_remedy(run, (struct remedy){ REMEDY_MORE_DISK },
				   "The sandbox reached its disk limit of %s%s.", disk,
				   has_writable_volume(run->view->spec)
					   ? ", which counts new files in its writable volumes"
					   : "");
	case LIMIT_PROCESSES:
		return with_remedy(run, (struct remedy){ REMEDY_MORE_PROCESSES },
				   "The sandbox reached its limit of %u processes and threads.",
				   limits->processes);
	default:
		return NULL;
	}
}

/* @rest is what follows the symptom's text. Returns NULL if it does not apply after all. */
typedef char *advisor(const struct run *run, const char *rest);

static char *name_at(const char *text, const char *also_allowed)
{
	size_t length = 0;
	while (length < 100 && text[length] &&
	       (g_ascii_isalnum(text[length]) || strchr(also_allowed, text[length])))
		length++;
	return length ? g_strndup(text, length) : NULL;
}

static char *missing_python_module(const struct run *run, const char *rest)
{
	g_autofree char *module = name_at(rest + (rest[0] == '\''), "_.");
	g_autofree char *package = module ? package_of_python_module(module) : NULL;
	if (!package)
		return NULL;
	if (g_str_equal(package, "pip"))
		return with_remedy(run, (struct remedy){ REMEDY_INSTALL_ON_HOST, "python3-pip" },
				   "This Python has no pip.");
	return g_strdup_printf("The module `%s` is not installed; install it with `pip install %s`.", module,
			       package);
}

static char *missing_node_module(const struct run *run, const char *rest)
{
	(void)run;
	g_autofree char *specifier = name_at(rest, "@/_.-");
	g_autofree char *name = specifier ? package_of_node_module(specifier) : NULL;
	if (!name)
		return NULL;
	return g_strdup_printf("The package `%s` is not installed; install it with `npm install %s`.", name,
			       name);
}

static char *missing_npm(const struct run *run, const char *rest)
{
	(void)rest;
	return with_remedy(run, (struct remedy){ REMEDY_INSTALL_ON_HOST, "npm" }, "There is no npm.");
}

static char *write_outside(const struct run *run, const char *rest)
{
	(void)run;
	(void)rest;
	return g_strdup("That place is read-only; write to " SANDBOX_WORKSPACE
			" (the working directory), /tmp or the "
			"home directory.");
}

static char *filesystem_full(const struct run *run, const char *rest)
{
	(void)run;
	(void)rest;
	return g_strdup(
		"A filesystem is full: either /dev/shm, which holds half the memory limit, or the host's disk.");
}

static char *doubled_workspace(const struct run *run, const char *rest)
{
	(void)rest;
	g_autofree char *text = capture_tail(
		&run->result->output[run->request->merge_output ? STREAM_STDOUT : STREAM_STDERR]);
	if (!g_str_equal(sandbox_spec_workdir(run->view->spec), SANDBOX_WORKSPACE) ||
	    !g_regex_match_simple("(^|[\\s'\"‘]|\\./|/workspace/)workspace/", text, 0, 0))
		return NULL;
	return g_strdup("The working directory is already " SANDBOX_WORKSPACE
			", so leave the leading `workspace/` out "
			"of paths in code and commands.");
}

static char *no_route(const struct run *run, const char *rest)
{
	(void)rest;
	if (run->view->spec->network == NETWORK_OPEN)
		return g_strdup(
			"Direct connections are IPv4 only; IPv6 goes through the proxy in $https_proxy.");
	return with_remedy(run, (struct remedy){ REMEDY_OPEN_NETWORK, "HOST" },
			   "The sandbox cannot connect directly to an outside address.");
}

static const struct symptom {
	const char *text;
	advisor *advise;
	enum limit limit; /* the limit that @text implies, for when no counter shows it */
} symptoms[] = {
	{ "No module named ", missing_python_module },
	{ "Cannot find module '", missing_node_module },
	{ "Cannot find package '", missing_node_module },
	{ " npm: command not found", missing_npm },
	{ "Read-only file system", write_outside },
	{ "EROFS", write_outside },
	{ "No space left on device", filesystem_full, LIMIT_DISK },
	{ "Network is unreachable", no_route },
	{ "ENETUNREACH", no_route },
	{ "File too large", NULL, LIMIT_DISK },
	{ "File size limit exceeded", NULL, LIMIT_DISK },
	{ "EFBIG", NULL, LIMIT_DISK },
	{ "MemoryError", NULL, LIMIT_MEMORY },
	{ "std::bad_alloc", NULL, LIMIT_MEMORY },
	{ "heap out of memory", NULL, LIMIT_MEMORY },
	{ "can't start new thread", NULL, LIMIT_PROCESSES },
	{ "fork: Resource temporarily unavailable", NULL, LIMIT_PROCESSES },
	{ "fork: retry: Resource temporarily unavailable", NULL, LIMIT_PROCESSES },
	{ "No such file or directory", doubled_workspace },
	{ "Cannot find module '", doubled_workspace },
};

/* Python reports a refused fork like any other EAGAIN, so look at the line that raised it. */
static bool is_refused_fork(const json_t *error)
{
	const char *traceback = json_string_value(json_object_get(error, "traceback")) ?: "";
	const char *last_frame = g_strrstr(traceback, "  File \"");
	const char *source = last_frame ? strchr(last_frame, '\n') : NULL;
	return source && strstr(source, "\nBlockingIOError: [Errno 11]") &&
	       g_regex_match_simple("(fork|forkpty|fork_exec|posix_spawnp?)\\(", source, G_REGEX_RAW, 0);
}

static char *symptom_hint(const struct run *run)
{
	struct run_result *result = run->result;
	if (is_refused_fork(result->error)) {
		result->limit = LIMIT_PROCESSES;
		return limit_hint(run, result->limit);
	}
	g_autofree char *printed = capture_tail(run_stderr(run));
	const char *name = json_string_value(json_object_get(result->error, "name"));
	const char *value = json_string_value(json_object_get(result->error, "value"));

	/* The uncaught exception is the cause; what was printed before it may have been dealt with. */
	g_autofree char *text =
		name && value ? g_strdup_printf("%.200s: %.4096s", name, value) : g_steal_pointer(&printed);
	for (const struct symptom *symptom = symptoms; symptom < symptoms + G_N_ELEMENTS(symptoms);
	     symptom++) {
		const char *found = g_strrstr(text, symptom->text);
		if (!found)
			continue;
		result->limit = symptom->limit;
		char *hint = symptom->advise ? symptom->advise(run, found + strlen(symptom->text))
					     : limit_hint(run, symptom->limit);
		if (hint)
			return hint;
	}
	return NULL;
}

/* The limit's usual advice, after a sentence on when the limit was met, if that matters. */
static char *met_limit_hint(const struct run *run)
{
	const struct run_result *result = run->result;
	g_autofree char *advice = limit_hint(run, result->limit);
	const char *circumstance = NULL;
	if (result->did_not_compile)
		circumstance = "The code was still being compiled, so none of it ran.";
	else if (result->outcome == OUTCOME_TIMEOUT && result->limit == LIMIT_PROCESSES)
		circumstance = "A new process or thread was refused before the run timed out.";
	else if (result->outcome == OUTCOME_TIMEOUT && result->limit != LIMIT_TIME)
		circumstance =
			"A process was killed before the run timed out, so more time is unlikely to help.";
	return circumstance ? g_strjoin(" ", circumstance, advice, NULL) : g_steal_pointer(&advice);
}

static char *choose_hint(const struct run *run, int64_t start_us)
{
	const struct run_result *result = run->result;
	if (result->limit)
		return met_limit_hint(run);
	struct remedy remedy;
	g_autofree char *refusal = network_refusal(run->view->box, start_us, &remedy);
	if (refusal)
		return remedy_append(refusal, &remedy, run->request->door);
	if (result->outcome == OUTCOME_MISSING_OUTPUT)
		return expect_hint(run);
	if (result->outcome != OUTCOME_ERROR && result->outcome != OUTCOME_SIGNAL)
		return NULL;

	char *hint = symptom_hint(run);
	if (!hint && result->did_not_compile)
		return g_strdup(
			"The code did not compile, so none of it ran; fix the error shown and run it again.");
	if (!hint && result->signal)
		return g_strdup_printf(
			"The program was killed by signal %d (%s), not by a limit of the sandbox.",
			result->signal, g_strsignal(result->signal));
	return hint;
}

void hints_add(const struct run *run, int64_t start_us)
{
	if (!run->result->hint)
		run->result->hint = choose_hint(run, start_us);
	/* A task has the hint and the cause of its last step. */
	if (!run->request->task)
		network_report_fault(run->view->box, start_us, run->result);
	notice_add(&run->result->notice, network_notice(run->view->box, start_us));
}
