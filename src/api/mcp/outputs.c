#include "api/mcp/outputs.h"

#include <string.h>

#include "api/mcp/call.h"

/* Hidden names, and the folders in which tools keep packages, caches and a bare repository. */
#define TOOL_FILES "(^|/)(\\.|(venv|site-packages|[^/]*\\.(git|egg-info|dist-info)|CMakeFiles)/)"

#define DOCUMENTS                                                                                            \
	"\\.(csv|docx|gif|html|ipynb|jpe?g|jsonl?|mp[34]|parquet|pdf|png|pptx|svg|tsv|wav|webp|xlsx|zip)$"

static bool is_in_new_repository(const json_t *files, const char *path)
{
	for (size_t i = 0; i < json_array_size(files); i++) {
		const json_t *file = json_array_get(files, i);
		const char *folder = field_text(file, "path");
		if (g_str_has_suffix(folder, "/.git/") &&
		    g_str_equal(field_text(file, "change"), "created") &&
		    strncmp(path, folder, strlen(folder) - strlen(".git/")) == 0)
			return true;
	}
	return false;
}

static int depth_of(const json_t *file)
{
	int depth = 0;
	for (const char *byte = field_text(file, "path"); *byte; byte++)
		depth += *byte == '/';
	return depth;
}

static int by_depth(const void *a, const void *b)
{
	return depth_of(*(json_t *const *)a) - depth_of(*(json_t *const *)b);
}

json_t *likely_outputs(const json_t *files)
{
	g_autoptr(GPtrArray) candidates = g_ptr_array_new();
	for (size_t i = 0; i < json_array_size(files); i++) {
		json_t *file = json_array_get(files, i);
		const char *path = field_text(file, "path");
		if (field_number(file, "size") > 0 && !g_regex_match_simple(TOOL_FILES, path, 0, 0) &&
		    !is_in_new_repository(files, path))
			g_ptr_array_add(candidates, file);
	}
	g_ptr_array_sort(candidates, by_depth);

	/* A run that wrote many files unpacked or built something, and then only documents stand out. */
	bool are_few = candidates->len <= ANSWER_MAX_LINKS;
	json_t *outputs = json_array();
	for (unsigned i = 0; i < candidates->len; i++)
		if (are_few || g_regex_match_simple(DOCUMENTS, field_text(candidates->pdata[i], "path"),
						    G_REGEX_CASELESS, 0))
			json_array_append(outputs, candidates->pdata[i]);
	return outputs;
}
