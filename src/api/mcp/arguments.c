#include "api/mcp/arguments.h"

#include <string.h>

static bool is_text(const json_t *value)
{
	return json_is_string(value);
}

static bool is_string(const json_t *value)
{
	return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_seconds(const json_t *value)
{
	return json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) < 1e15;
}

/* To JSON Schema, 2.0 is an integer. */
static bool is_count(const json_t *value)
{
	return is_seconds(value) && json_number_value(value) == (double)(int64_t)json_number_value(value);
}

static bool is_boolean(const json_t *value)
{
	return json_is_boolean(value);
}

static bool is_array(const json_t *value)
{
	return json_is_array(value);
}

static bool is_object(const json_t *value)
{
	return json_is_object(value);
}

/* What is inside an array or an object is left to the engine to check. */
static const struct {
	const char *schema_type;
	bool (*matches)(const json_t *value);
	const char *expected;
	const char *element_key;
} types[] = {
	[ARGUMENT_TEXT] = { "string", is_text, "a string" },
	[ARGUMENT_STRING] = { "string", is_string, "a string without NUL" },
	[ARGUMENT_COUNT] = { "integer", is_count, "a whole number, 0 or more" },
	[ARGUMENT_SECONDS] = { "number", is_seconds, "a number of seconds, 0 or more" },
	[ARGUMENT_BOOLEAN] = { "boolean", is_boolean, "true or false" },
	[ARGUMENT_STRINGS] = { "array", is_array, "an array of strings", "items" },
	[ARGUMENT_VARIABLES] = { "object", is_object, "an object of strings", "additionalProperties" },
};

json_t *arguments_schema(const struct argument *table, bool on_http)
{
	json_t *properties = json_object();
	g_autoptr(json_t) required = json_array();
	for (const struct argument *argument = table; argument->name; argument++) {
		if (argument->presence == UNLISTED || (argument->presence == HTTP_ONLY && !on_http))
			continue;
		json_t *property = json_pack("{ss ss*}", "type", types[argument->type].schema_type,
					     "description", argument->description);
		if (types[argument->type].element_key)
			json_object_set_new(property, types[argument->type].element_key,
					    json_pack("{ss}", "type", "string"));
		json_object_set_new(properties, argument->name, property);
		if (argument->presence == REQUIRED)
			json_array_append_new(required, json_string(argument->name));
	}
	return json_pack("{ss so sO*}", "type", "object", "properties", properties, "required",
			 json_array_size(required) ? required : NULL);
}

static int fail_unknown(const struct argument *table, const char *name, struct error *error)
{
	g_autoptr(GString) known = g_string_new(NULL);
	for (; table->name; table++)
		if (table->presence == OPTIONAL || table->presence == REQUIRED)
			g_string_append_printf(known, "%s%s", known->len ? ", " : "", table->name);
	return fail(error, ERROR_INVALID, "there is no argument `%.64s`; this tool takes %s", name,
		    known->len ? known->str : "none");
}

static int check_argument(const struct argument *table, const char *name, json_t *value, json_t *checked,
			  struct error *error)
{
	const struct argument *argument = table;
	while (argument->name && !g_str_equal(name, argument->name) && g_strcmp0(name, argument->alias) != 0)
		argument++;
	if (!argument->name)
		return fail_unknown(table, name, error);
	if (!types[argument->type].matches(value))
		return fail(error, ERROR_INVALID, "`%s` must be %s", name, types[argument->type].expected);
	/* Some models fill in every argument, and write "" for those they have no use for. */
	if (argument->presence != REQUIRED && json_is_string(value) && json_string_length(value) == 0)
		return 0;
	return json_object_set(checked, argument->name, value);
}

json_t *arguments_check(const struct argument *table, json_t *given, struct error *error)
{
	g_autoptr(json_t) checked = json_object();
	const char *name;
	json_t *value;
	json_object_foreach(given, name, value)
		if (!json_is_null(value) && check_argument(table, name, value, checked, error) < 0)
			return NULL;
	for (; table->name; table++)
		if (table->presence == REQUIRED && !json_object_get(checked, table->name)) {
			error_set(error, ERROR_INVALID, "`%s` is required", table->name);
			return NULL;
		}
	return g_steal_pointer(&checked);
}
