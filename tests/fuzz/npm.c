/* A package's document from an npm registry, whose tarball URLs the gateway replaces as it passes. */
#include <string.h>

#include "fuzz.h"
#include "gateway/npm_document.h"

static char *mark(void *context G_GNUC_UNUSED, const char *tarball)
{
	return g_strconcat("link:", tarball, NULL);
}

/* Empty if the document is refused. */
static GString *transcribe(struct cutter cutter, const void *context G_GNUC_UNUSED)
{
	struct npm_document document = { g_string_new(NULL), mark };
	bool is_sound = true;
	for (struct input piece; is_sound && (piece = cutter_next(&cutter)).size > 0;)
		is_sound = npm_document_add(&document, piece.data, piece.size);
	return is_sound && npm_document_is_whole(&document) ? document.output
							    : g_string_truncate(document.output, 0);
}

static void mark_parsed(json_t *document)
{
	const char *name;
	json_t *version;
	json_object_foreach(json_object_get(document, "versions"), name, version) {
		json_t *tarball = json_object_get(json_object_get(version, "dist"), "tarball");
		g_autofree char *marked =
			json_is_string(tarball) ? mark(NULL, json_string_value(tarball)) : NULL;
		if (marked)
			json_string_set(tarball, marked);
	}
}

void fuzz_one(struct input input)
{
	g_string_free(transcribe_however_cut(transcribe, input, NULL), TRUE);

	/*
	 * Once parsed and written again, the document has no duplicate key and no needless escape in a key.
	 */
	g_autoptr(json_t) expected = json_loadb(input.data, input.size, 0, NULL);
	if (!json_is_object(expected))
		return;
	cleanup_free char *text = json_dumps(expected, input.size % 2 ? JSON_COMPACT : JSON_INDENT(1));
	g_autoptr(GString) output = transcribe(cutter_whole((struct input){ text, strlen(text) }), NULL);
	g_autoptr(json_t) found = json_loadb(output->str, output->len, 0, NULL);
	mark_parsed(expected);
	g_assert_true(json_equal(found, expected));
}
