#include "engine/run/install.h"

#include <string.h>

#include "engine/model/packages.h"
#include "engine/run/subtask.h"

enum {
	INSTALL_TIMEOUT_MS = 300000
};

/* Both installers write to the home folder, so the workspace stays as the code left it. */
static const struct installer {
	const char *name;
	const char *command;
	const char *pattern; /* for a module's name, which code can forge in the report */
	char *(*package_of)(const char *module);
} installers[] = {
	{ "pip", "pip install --quiet", "^[A-Za-z][A-Za-z0-9_.]{0,99}$", package_of_python_module },
	{ "npm", "npm install --global --no-audit --no-fund", "^[A-Za-z0-9@][A-Za-z0-9_./-]{0,213}$",
	  package_of_node_module },
};

/* The package that provides the missing @import, with its installer in *@chosen; or NULL. */
static char *choose_package(const json_t *import, const struct installer **chosen)
{
	const char *module = json_string_value(json_object_get(import, "module"));
	const char *name = json_string_value(json_object_get(import, "installer"));
	for (*chosen = installers; module && *chosen < installers + G_N_ELEMENTS(installers); ++*chosen)
		if (g_strcmp0(name, (*chosen)->name) == 0 &&
		    g_regex_match_simple((*chosen)->pattern, module, G_REGEX_DOLLAR_ENDONLY, 0))
			return (*chosen)->package_of(module);
	return NULL;
}

/* PyPI takes names that differ in case or punctuation for one package. To npm they are different ones. */
static char *canonical_name(const struct installer *installer, const char *name)
{
	return g_str_equal(installer->name, "pip") ? g_strdelimit(g_ascii_strdown(name, -1), "_.", '-')
						   : g_strdup(name);
}

static bool is_permitted(char **installable, const struct installer *installer, const char *package)
{
	g_autofree char *wanted = canonical_name(installer, package);
	for (char **entry = installable; entry && *entry; entry++) {
		g_autofree char *listed = canonical_name(installer, *entry);
		if (g_str_equal(listed, wanted) && !g_str_equal(listed, "none"))
			return true;
	}
	return !installable;
}

/* Returns 1 if it succeeded, or 0 with the run's hint set. */
static int run_installer(struct run *run, const char *command, struct error *error)
{
	g_autoptr(GBytes) text = g_bytes_new(command, strlen(command));
	struct run_request request = { .command = text,
				       .cwd = "/",
				       .env = run->request->env,
				       .door = run->request->door,
				       .timeout_ms = INSTALL_TIMEOUT_MS,
				       .kill_leftovers = true };
	cleanup_result struct run_result install_result = RUN_RESULT_INIT;
	if (subtask_perform(run->view, &request, run->io, SUBTASK_SILENT, &install_result, error) < 0)
		return -1;
	if (install_result.outcome == OUTCOME_OK) {
		result_add_attempt(run->result, "install", OUTCOME_OK, command);
		return 1;
	}

	g_autofree char *excerpt = capture_excerpt(&install_result.output[STREAM_STDERR]);
	g_autofree char *detail = g_strdup_printf("%s: %s", command, excerpt);
	result_add_attempt(run->result, "install", install_result.outcome, detail);
	run->method = NULL;
	if (install_result.outcome == OUTCOME_CANCELLED || install_result.outcome == OUTCOME_UNAVAILABLE)
		run->result->outcome = install_result.outcome;
	run->result->hint = g_strdup_printf(
		"A module is missing, and `%s` failed: %s", command,
		install_result.hint ?: (excerpt[0] ? excerpt : outcome_names[install_result.outcome]));
	return 0;
}

/* Returns as run_installer does; also 0 if there is nothing to install. */
static int install_missing_package(struct run *run, struct error *error)
{
	struct run_result *result = run->result;
	const struct installer *installer;
	g_autofree char *package =
		result->outcome == OUTCOME_ERROR ? choose_package(result->missing_import, &installer) : NULL;
	if (!package)
		return 0;
	if (!is_permitted(run->view->run_settings->installable, installer, package)) {
		result->hint = g_strdup_printf(
			"The package `%s` is missing, and the operator's --installable does not list it.",
			package);
		return 0;
	}
	if (run->input_copy->len > RELAY_INPUT_COPY_BYTES)
		return 0;

	g_autofree char *detail = g_strdup_printf("the package %s is missing", package);
	g_autofree char *command = g_strdup_printf("%s %s", installer->command, package);
	result_add_attempt(result, run->method, result->outcome, detail);
	int status = run_installer(run, command, error);
	if (status > 0)
		run_add_hint(run, "The package `%s` was missing, so it was installed and the code ran again.",
			     package);
	return status;
}

/* The request's own input, then what the first attempt took from the caller's stream. */
static GBytes *input_so_far(const struct run *run)
{
	GBytes *given = run->request->input;
	if (run->input_copy->len == 0)
		return given ? g_bytes_ref(given) : NULL;
	if (given)
		g_byte_array_prepend(run->input_copy, g_bytes_get_data(given, NULL),
				     (unsigned)g_bytes_get_size(given));
	return g_bytes_new(run->input_copy->data, run->input_copy->len);
}

int execute_installing(struct run *run, run_executor *execute, void *user, struct error *error)
{
	g_autoptr(GByteArray) input_copy = run->input_copy = g_byte_array_new();
	int status = execute(run, user, error) < 0 ? -1 : install_missing_package(run, error);
	g_autoptr(GBytes) input = status > 0 ? input_so_far(run) : NULL;
	run->input_copy = NULL;
	if (status <= 0)
		return status;

	const struct run_request *first = run->request;
	struct run_request second = *first;
	second.input = input;
	result_reset(run->result);
	run->request = &second;
	status = execute(run, user, error);
	run->request = first;
	return status;
}
