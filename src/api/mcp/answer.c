#include "api/mcp/answer.h"

#include <string.h>

#include "api/mcp/resources.h"
#include "engine/box/files/files.h"

struct answer answer_new(void)
{
	return (struct answer){ .text = g_string_new(NULL), .images = json_array(), .links = json_array() };
}

void answer_clear(struct answer *answer)
{
	g_string_free(answer->text, TRUE);
	json_decref(answer->images);
	json_decref(answer->links);
	json_decref(answer->structured);
}

void answer_line(struct answer *answer, const char *format, ...)
{
	GString *text = answer->text;
	if (text->len > 0 && text->str[text->len - 1] != '\n')
		g_string_append_c(text, '\n');
	va_list arguments;
	va_start(arguments, format);
	g_string_append_vprintf(text, format, arguments);
	va_end(arguments);
}

static bool has_room(const struct answer *answer, uint64_t base64_bytes)
{
	return json_array_size(answer->images) < ANSWER_MAX_IMAGES &&
	       answer->image_bytes + base64_bytes <= ANSWER_IMAGE_BYTES;
}

bool answer_image(struct answer *answer, const char *mime_type, const char *base64)
{
	/*
	 * A client refuses the whole result over one bad image, so the base64 is decoded, checked and encoded
	 * again.
	 */
	size_t size = 0;
	g_autofree guchar *bytes = g_base64_decode(base64, &size);
	if (g_strcmp0(image_type_of(bytes, size), mime_type) != 0)
		return false;
	g_autofree char *data = g_base64_encode(bytes, size);
	g_autoptr(json_t) image =
		json_pack("{ss ss ss}", "type", "image", "data", data, "mimeType", mime_type);
	for (size_t i = 0; i < json_array_size(answer->images); i++)
		if (json_equal(image, json_array_get(answer->images, i)))
			return true;
	if (!has_room(answer, strlen(data)))
		return false;
	json_array_append(answer->images, image);
	answer->image_bytes += strlen(data);
	return true;
}

static bool show_image(struct answer *answer, const struct sandbox_use *use, const char *path, uint64_t size)
{
	if (!g_str_has_prefix(mime_type_of(path), "image/") || size > ANSWER_IMAGE_BYTES ||
	    !has_room(answer, size * 4 / 3))
		return false;
	struct error error;
	g_autoptr(GBytes) content = files_read(&use->view, path, 0, ANSWER_IMAGE_BYTES, NULL, &error);
	size_t length = 0;
	const void *bytes = content ? g_bytes_get_data(content, &length) : NULL;
	const char *mime_type = image_type_of(bytes, length);
	g_autofree char *base64 = mime_type ? g_base64_encode(bytes, length) : NULL;
	return base64 && answer_image(answer, mime_type, base64);
}

bool answer_file(struct answer *answer, const struct sandbox_use *use, const char *path, uint64_t size)
{
	if (show_image(answer, use, path, size))
		return true;
	g_autoptr(json_t) link = resource_link(use->sandbox, path, size);
	for (size_t i = 0; i < json_array_size(answer->links); i++)
		if (json_equal(link, json_array_get(answer->links, i)))
			return false;
	if (json_array_size(answer->links) < ANSWER_MAX_LINKS)
		json_array_append(answer->links, link);
	return false;
}

static bool is_too_large(const json_t *result)
{
	return json_dumpb(result, NULL, 0, JSON_COMPACT) > ANSWER_MAX_BYTES;
}

/* Drops the parts that only the structured content has, bulkiest first, and at last all of it. */
static void drop_structured_until_fits(json_t *result, json_t *structured)
{
	static const char *const chart_parts[] = { "png", "elements" };
	static const char *const parts[] = { "displays", "value_data", "charts", "files", "entries" };
	json_t *charts = json_object_get(structured, "charts");
	for (size_t part = 0; part < G_N_ELEMENTS(chart_parts) && charts && is_too_large(result); part++)
		for (size_t i = 0; i < json_array_size(charts); i++)
			json_object_del(json_array_get(charts, i), chart_parts[part]);
	for (size_t part = 0; is_too_large(result); part++) {
		if (part == G_N_ELEMENTS(parts)) {
			json_object_del(result, "structuredContent");
			return;
		}
		json_t *value = json_object_get(structured, parts[part]);
		if (value)
			json_object_set_new(structured, parts[part],
					    json_is_array(value) ? json_array() : json_null());
	}
}

json_t *answer_to_json(const struct answer *answer, bool with_links, bool with_structured)
{
	json_t *content = json_pack("[{ss so}]", "type", "text", "text",
				    text_to_json(answer->text->str, answer->text->len));
	json_array_extend(content, answer->images);
	if (with_links)
		json_array_extend(content, answer->links);
	json_t *result = json_pack("{so sb}", "content", content, "isError", answer->failed);
	if (with_structured && answer->structured) {
		json_object_set(result, "structuredContent", answer->structured);
		drop_structured_until_fits(result, answer->structured);
	}
	return result;
}

json_t *answer_failure(const char *message)
{
	return json_pack("{s[{ss so}] sb}", "content", "type", "text", "text", text_or_null(message),
			 "isError", true);
}
