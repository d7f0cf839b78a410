/* The tools that read, write, edit and list files. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "api/mcp/resources.h"
#include "api/mcp/tools.h"
#include "engine/box/files/files.h"
#include "sandbox/files/edit.h"

enum {
	READ_BYTES = 64 << 10,
	MAX_READ_BYTES = 128 << 10,
	LONGEST_CHARACTER_BYTES = 4,
	MAX_ENTRIES = 200
};

static GBytes *call_bytes(const struct tool_call *call, const char *name)
{
	json_t *text = json_object_get(call->arguments, name);
	return g_bytes_new_static(json_string_value(text), json_string_length(text));
}

static size_t count_characters(GBytes *text)
{
	size_t size = 0;
	size_t count = 0;
	const char *bytes = g_bytes_get_data(text, &size);
	for (size_t i = 0; i < size; i++)
		count += (bytes[i] & 0xc0) != 0x80;
	return count;
}

int tool_write_file(struct tool_call *call, struct error *error)
{
	g_autoptr(GBytes) content = call_bytes(call, "content");
	cleanup_file_entry struct file_entry entry = { 0 };
	if (files_write(&call->use.view, call_string(call, "path"), FILES_DEFAULT_MODE, content, &entry,
			error) < 0)
		return -1;
	call->answer.structured = file_entry_to_json(&entry);
	answer_line(&call->answer, "Wrote %zu characters to %s", count_characters(content), entry.path);
	return 0;
}

int tool_edit_file(struct tool_call *call, struct error *error)
{
	g_autofree char *path = box_resolve_path(&call->use.view, call_string(call, "path"));
	g_autoptr(GBytes) old_text = call_bytes(call, "old_string");
	g_autoptr(GBytes) new_text = call_bytes(call, "new_string");
	int count = files_edit(&call->use, path, old_text, new_text, call_flag(call, "replace_all"), error);
	if (count < 0)
		return -1;
	call->answer.structured = json_pack("{so si}", "path", text_or_null(path), "replacements", count);
	answer_line(&call->answer, "Replaced %d occurrence%s in %s", count, count == 1 ? "" : "s", path);
	return 0;
}

int tool_read_file(struct tool_call *call, struct error *error)
{
	int64_t offset = (int64_t)call_number(call, "offset", 0);
	int64_t limit = CLAMP((int64_t)call_number(call, "limit", 0) ?: READ_BYTES, LONGEST_CHARACTER_BYTES,
			      MAX_READ_BYTES);
	g_autofree char *path = box_resolve_path(&call->use.view, call_string(call, "path"));
	struct file_info info;
	g_autoptr(GBytes) content = files_read(&call->use.view, path, offset, limit, &info, error);
	if (!content)
		return -1;

	size_t size = 0;
	const char *bytes = g_bytes_get_data(content, &size) ?: "";
	struct answer *answer = &call->answer;
	if (memchr(bytes, '\0', size) || (g_str_has_prefix(bytes, "%PDF-") && !text_is_valid(bytes, size))) {
		bool shown = answer_file(answer, &call->use, path, info.size);
		answer_line(answer, "%s: %s, %" PRIu64 " bytes.%s", path, mime_type_of(path), info.size,
			    shown ? "" : " It is not text; use code to read it.");
		return 0;
	}
	if (size == 0 && (uint64_t)offset > info.size)
		return fail(error, ERROR_INVALID,
			    "`offset` is past the end of the file, which has %" PRIu64 " bytes", info.size);
	bool has_more = (uint64_t)offset + size < info.size;
	size = has_more ? text_whole_length(bytes, size) : size;
	g_string_append_len(answer->text, bytes, (gssize)size);
	if (has_more)
		g_string_append_printf(answer->text,
				       "\n[%" PRIu64 " bytes in all; go on with offset=%" PRIu64 "]",
				       info.size, (uint64_t)offset + size);
	return 0;
}

static void list_entry(struct answer *answer, const struct file_entry *entry, const char *name)
{
	uint32_t mode = entry->info.mode;
	char modes[] = "-rwxrwxrwx";
	if (!S_ISREG(mode))
		modes[0] = "?pc?d?b???l?s???"[(mode & S_IFMT) >> 12];
	for (int bit = 0; bit < 9; bit++)
		if (!(mode & 0400U >> bit))
			modes[1 + bit] = '-';
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(entry->info.modified_ns / 1000000000);
	g_autofree char *date = g_date_time_format(time, "%F %R");
	answer_line(answer, "%s %8" PRIu64 " %s %.500s%s%.500s", modes, entry->info.size, date, name,
		    entry->link_target ? " -> " : "", entry->link_target ?: "");
}

int tool_list_dir(struct tool_call *call, struct error *error)
{
	const struct box_view *view = &call->use.view;
	cleanup_file_entry struct file_entry top = { 0 };
	if (files_stat(view, call_string(call, "path") ?: ".", &top, error) < 0)
		return -1;
	if (!S_ISDIR(top.info.mode) && !S_ISDIR(top.info.target_mode)) {
		list_entry(&call->answer, &top, top.path);
		return 0;
	}

	struct file_query query = { .depth = (unsigned)CLAMP(call_number(call, "depth", 1), 1,
							     FILES_MAX_DEPTH),
				    .limit = MAX_ENTRIES };
	cleanup_file_listing struct file_listing listing = { 0 };
	if (files_list(view, top.path, &query, &listing, error) < 0)
		return -1;
	answer_line(&call->answer, "%s:%s", top.path, listing.entries->len ? "" : " empty");
	for (unsigned i = 0; i < listing.entries->len; i++) {
		const struct file_entry *entry = &g_array_index(listing.entries, struct file_entry, i);
		const char *name =
			entry->path + (g_str_has_prefix(entry->path, top.path) ? strlen(top.path) : 0);
		list_entry(&call->answer, entry, name + (name[0] == '/'));
	}
	if (listing.truncated)
		answer_line(&call->answer, "[only %u entries are shown]", listing.entries->len);
	return 0;
}
