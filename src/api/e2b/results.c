/* A cell's rich output and its failure, as lines of /execute. All that a driver sent is untrusted. */
#include <string.h>

#include "api/e2b/e2b.h"

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* E2B shows a string without the quotes of its repr. */
static json_t *unquoted(json_t *value)
{
	const char *text = json_string_value(value);
	size_t size = json_string_length(value);
	bool quoted = size >= 2 && (text[0] == '\'' || text[0] == '"') && text[size - 1] == text[0];
	return quoted ? json_stringn(text + 1, size - 2) : json_incref(value);
}

static const char *key_of_type(const char *type)
{
	static const char *const keys[][2] = {
		{ "text/plain", "text" },
		{ "text/html", "html" },
		{ "text/markdown", "markdown" },
		{ "text/latex", "latex" },
		{ "image/png", "png" },
		{ "image/jpeg", "jpeg" },
		{ "image/svg+xml", "svg" },
		{ "application/pdf", "pdf" },
		{ "application/json", "json" },
		{ "application/javascript", "javascript" },
		{ "application/vnd.sandlot.dataframe+json", "data" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		if (g_str_equal(type, keys[i][0]))
			return keys[i][1];
	return NULL;
}

static void add_bundle(json_t *line, json_t *bundle)
{
	g_autoptr(json_t) extra = json_object();
	const char *type;
	json_t *value;
	json_object_foreach(bundle, type, value) {
		const char *key = key_of_type(type);
		if (key)
			json_object_set_new(line, key,
					    g_str_equal(key, "text") ? unquoted(value) : json_incref(value));
		else
			json_object_set(extra, type, value);
	}
	if (json_object_size(extra))
		json_object_set(line, "extra", extra);
}

static void add_chart(json_t *line, const json_t *ours)
{
	json_t *chart = json_copy((json_t *)ours);
	json_object_set(line, "png", json_object_get(chart, "png"));
	json_object_del(chart, "png");
	if (g_strcmp0(text_at(chart, "type"), "composite") == 0)
		json_object_set_new(chart, "type", json_string("superchart"));
	const char *title = text_at(chart, "title");
	json_object_set_new(line, "text",
			    title ? json_sprintf("<Figure: %s>", title) : json_string("<Figure>"));
	json_object_set_new(line, "chart", chart);
}

char *e2b_result_notice(const json_t *event)
{
	json_int_t rows = 0, columns = 0;
	if (json_unpack(json_object_get(event, "data"), "{s{sI sI}}",
			"application/vnd.sandlot.dataframe-shape+json", "rows", &rows, "columns",
			&columns) < 0)
		return NULL;
	return g_strdup_printf(
		"A result's `data` holds only the start of a DataFrame of %" JSON_INTEGER_FORMAT
		" rows and %" JSON_INTEGER_FORMAT " columns. For all of it, write it to a file.",
		rows, columns);
}

json_t *e2b_result_line(const json_t *event)
{
	const char *type = text_at(event, "type");
	if (g_str_equal(type, "error"))
		return NULL;
	json_t *line = json_pack("{ss sb}", "type", "result", "is_main_result", g_str_equal(type, "value"));
	if (g_str_equal(type, "chart")) {
		add_chart(line, json_object_get(event, "chart"));
		return line;
	}
	json_object_set_new(line, "text", unquoted(json_object_get(event, "text")));
	add_bundle(line, json_object_get(event, "data"));
	return line;
}

/* The error's name for a cell that failed with no exception. The last two names are E2B's own. */
static const char *failure_name(const struct run_result *result)
{
	if (result->outcome == OUTCOME_MEMORY)
		return "MemoryError";
	if (result->outcome == OUTCOME_ERROR && result->exit_code > 0)
		return "SystemExit";
	return result->outcome == OUTCOME_CANCELLED ? "ContextRestarting" : "UnexpectedEndOfExecution";
}

json_t *e2b_error_line(const struct run_result *result)
{
	if (result->outcome == OUTCOME_OK)
		return NULL;
	json_t *line = json_copy(result->error);
	if (!line) {
		const char *name = failure_name(result);
		json_t *value = g_str_equal(name, "SystemExit")
					? json_sprintf("%d", result->exit_code)
					: text_or_null(result->hint ?: "The cell was cancelled.");
		line = json_pack("{ss so ss}", "name", name, "value", value, "traceback", "");
	}
	if (result->hint) {
		const char *traceback = text_at(line, "traceback");
		bool ends_a_line = !*traceback || g_str_has_suffix(traceback, "\n");
		g_autofree char *longer = g_strconcat(traceback, ends_a_line ? "" : "\n",
						      "sandlot: ", result->hint, "\n", NULL);
		json_object_set_new(line, "traceback", text_or_null(longer));
	}
	json_object_set_new(line, "type", json_string("error"));
	return line;
}
