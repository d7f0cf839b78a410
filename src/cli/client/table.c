#include "cli/client/table.h"

#include <string.h>

#include "base/cleanup.h"
#include "cli/common/print.h"

enum {
	GUTTER = 2,
	MAX_COLUMN_WIDTH = 64, /* characters */
};

int print_json(const json_t *value, struct error *error)
{
	g_autoptr(GString) line = json_to_line(value);
	return print_bytes(line->str, line->len, error);
}

static char *plain_text(json_t *value)
{
	if (json_is_string(value))
		return g_strdup(json_string_value(value));
	if (json_is_number(value))
		return g_strdup_printf("%.15g", json_number_value(value));

	GString *pairs = g_string_new(NULL);
	const char *name;
	json_t *each;
	json_object_foreach(value, name, each)
		g_string_append_printf(pairs, "%s%s=%s", pairs->len ? "," : "", name,
				       json_string_value(each) ?: "");
	return g_string_free(pairs, FALSE);
}

static char *value_text(json_t *value)
{
	g_autofree char *plain = plain_text(value);
	g_autofree char *text = printable(plain[0] ? plain : "-");
	if (g_utf8_strlen(text, -1) <= MAX_COLUMN_WIDTH)
		return g_steal_pointer(&text);
	*g_utf8_offset_to_pointer(text, MAX_COLUMN_WIDTH - 1) = '\0';
	return g_strconcat(text, "…", NULL);
}

static size_t width_of(const char *text)
{
	size_t width = 0;
	for (; *text; text = g_utf8_next_char(text))
		if (!g_unichar_iszerowidth(g_utf8_get_char(text)))
			width += g_unichar_iswide(g_utf8_get_char(text)) ? 2 : 1;
	return width;
}

static GString *render_table(const json_t *items, const struct column *columns)
{
	size_t count = 0;
	g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
	for (; columns[count].title; count++)
		g_ptr_array_add(texts, g_strdup(columns[count].title));
	for (size_t row = 0; row < json_array_size(items); row++)
		for (const struct column *column = columns; column->title; column++)
			g_ptr_array_add(texts, value_text(json_object_get(json_array_get(items, row),
									  column->member)));

	g_autofree size_t *widths = g_new0(size_t, count);
	for (size_t i = 0; count && i < texts->len; i++)
		widths[i % count] = MAX(widths[i % count], width_of(texts->pdata[i]));
	GString *text = g_string_new(NULL);
	for (size_t i = 0; count && i < texts->len; i++) {
		const char *value = texts->pdata[i];
		if (i % count == count - 1)
			g_string_append_printf(text, "%s\n", value);
		else
			g_string_append_printf(text, "%s%*s", value,
					       (int)(widths[i % count] - width_of(value) + GUTTER), "");
	}
	return text;
}

int print_items(const struct options *options, const json_t *items, const struct column *columns,
		struct error *error)
{
	if (!json_is_array(items))
		return fail(error, ERROR_UNAVAILABLE, "the server sent no list; check SANDLOT_URL");
	g_autoptr(GString) text =
		option_value(options, OPTION_JSON) ? json_to_line(items) : render_table(items, columns);
	return print_bytes(text->str, text->len, error);
}

int print_member(const struct options *options, const json_t *object, const char *member, struct error *error)
{
	if (option_value(options, OPTION_JSON))
		return print_json(object, error);
	g_autofree char *text = printable(json_string_value(json_object_get(object, member)) ?: "-");
	g_autofree char *line = g_strconcat(text, "\n", NULL);
	return print_bytes(line, strlen(line), error);
}
