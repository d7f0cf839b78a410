#include "sandbox/files/edit.h"

#include <string.h>

#include "engine/box/files/files.h"

static void *edit_lock_new(void)
{
	GMutex *lock = g_new(GMutex, 1);
	g_mutex_init(lock);
	return lock;
}

static void edit_lock_free(void *lock)
{
	g_mutex_clear(lock);
	g_free(lock);
}

/*
 * One lock for all edits in an instance. Agents send several edits of one file at once, and each must start
 * from the result of the one before.
 */
static const struct instance_data_kind edit_lock_kind = { edit_lock_new, edit_lock_free };

static GString *string_of(GBytes *bytes)
{
	return g_string_new_len(g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
}

static void use_crlf(GString *text)
{
	g_autoptr(GString) plain = g_string_new_len(text->str, (gssize)text->len);
	g_string_truncate(text, 0);
	for (size_t i = 0; i < plain->len; i++) {
		if (plain->str[i] == '\n' && (i == 0 || plain->str[i - 1] != '\r'))
			g_string_append_c(text, '\r');
		g_string_append_c(text, plain->str[i]);
	}
}

static bool has_only_crlf(const GString *text)
{
	for (size_t i = 0; i < text->len; i++)
		if (text->str[i] == '\n' && (i == 0 || text->str[i - 1] != '\r'))
			return false;
	return memchr(text->str, '\n', text->len) != NULL;
}

/* Counts every occurrence, but stops adding to @edited once that is past the limit. */
static int replace(const GString *content, const GString *old_text, const GString *new_text, GString *edited)
{
	int count = 0;
	const char *rest = content->str;
	const char *end = rest + content->len;
	for (const char *found; (found = memmem(rest, (size_t)(end - rest), old_text->str, old_text->len));
	     rest = found + old_text->len, count++) {
		if (edited->len > EDIT_MAX_BYTES)
			continue;
		g_string_append_len(edited, rest, found - rest);
		g_string_append_len(edited, new_text->str, (gssize)new_text->len);
	}
	g_string_append_len(edited, rest, end - rest);
	return count;
}

int files_edit(const struct sandbox_use *use, const char *path, GBytes *old_text, GBytes *new_text, bool all,
	       struct error *error)
{
	if (g_bytes_get_size(old_text) == 0)
		return fail(error, ERROR_INVALID, "the text to replace is empty");
	g_autoptr(GMutexLocker) lock = g_mutex_locker_new(instance_data_get(use, &edit_lock_kind));
	g_autoptr(GBytes) before = files_read(&use->view, path, 0, EDIT_MAX_BYTES + 1, NULL, error);
	if (!before)
		return -1;

	g_autoptr(GString) content = string_of(before);
	g_autoptr(GString) sought = string_of(old_text);
	g_autoptr(GString) replacement = string_of(new_text);
	if (has_only_crlf(content)) {
		use_crlf(sought);
		use_crlf(replacement);
	}
	g_autoptr(GString) edited = g_string_new(NULL);
	int count = replace(content, sought, replacement, edited);
	if (MAX(content->len, edited->len) > EDIT_MAX_BYTES)
		return fail(error, ERROR_TOO_LARGE, "a file to edit may be at most %d MiB",
			    EDIT_MAX_BYTES >> 20);
	if (count == 0)
		return fail(error, ERROR_CONFLICT,
			    "%.300s does not hold that text; it must match exactly, spaces too", path);
	if (count > 1 && !all)
		return fail(error, ERROR_CONFLICT,
			    "%.300s holds that text %d times; give more of what surrounds it, or replace all",
			    path, count);
	g_autoptr(GBytes) after = g_bytes_new_static(edited->str, edited->len);
	return files_write(&use->view, path, FILES_DEFAULT_MODE, after, NULL, error) < 0 ? -1 : count;
}
